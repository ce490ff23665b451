package release

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// etcdFloors holds, by minor, the oldest patch from which etcd may go on to the next minor.
var etcdFloors = map[int]int{5: 32, 6: 11}

// Minor returns the 35 of "1.35.4", or 0 if there is no such number.
func Minor(version string) int { return number(version, 1) }

func patch(version string) int { return number(version, 2) }

func number(version string, position int) int {
	parts := strings.Split(version, ".")
	if position >= len(parts) {
		return 0
	}
	n, _ := strconv.Atoi(parts[position])
	return n
}

// Older reports whether a came out before b, in a line of releases with one major version.
func Older(a, b string) bool { return Compare(a, b) < 0 }

// Compare orders the releases of such a line.
func Compare(a, b string) int {
	return slices.Compare([]int{Minor(a), patch(a)}, []int{Minor(b), patch(b)})
}

// EtcdMayJoin reports whether a member may start a newer minor while another runs that version.
func EtcdMayJoin(newer, other string) bool {
	m := Minor(other)
	return Minor(newer) <= m || Minor(newer) == m+1 && patch(other) >= etcdFloors[m]
}

// Walk lists the steps from one release of Kubernetes up to another, which is the last of them.
// Each step moves Kubernetes or etcd by one minor at most, and never both. etcd never goes back.
func Walk(from, to Versions) ([]Versions, error) {
	var stops, steps []Versions
	for m := Minor(from.Kubernetes) + 1; m < Minor(to.Kubernetes); m++ {
		stop, err := For(fmt.Sprint("1.", m))
		if err != nil {
			return nil, fmt.Errorf("the way from %s leads through 1.%d, and %w", from.Kubernetes, m, err)
		}
		stops = append(stops, stop)
	}
	for _, stop := range append(stops, to) {
		for Minor(from.Etcd) < Minor(stop.Etcd) {
			next := newestEtcd(Minor(from.Etcd) + 1)
			if !EtcdMayJoin(next, from.Etcd) {
				next = newestEtcd(Minor(from.Etcd))
			}
			from.Etcd = next
			steps = append(steps, from)
		}
		if Older(stop.Etcd, from.Etcd) {
			stop.Etcd = from.Etcd
		}
		steps, from = append(steps, stop), stop
	}
	return steps, nil
}

// newestEtcd returns a release of that minor from which the next one can be reached.
func newestEtcd(minor int) string {
	newest := fmt.Sprintf("3.%d.%d", minor, etcdFloors[minor])
	for _, v := range known {
		if Minor(v.Etcd) == minor && Older(newest, v.Etcd) {
			newest = v.Etcd
		}
	}
	return newest
}
