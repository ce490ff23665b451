package idle

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/slipway-k8s/slipway/mtest/bench/metrics"
)

const (
	cpuMetric    = "process_cpu_seconds_total"
	passesMetric = "cke_pass_duration_seconds_count"
)

// sample is one scrape.
type sample struct {
	at     time.Time
	values metrics.Values
}

// scrape fails unless the daemon leads a converged cluster, and tells all that is measured.
func scrape(ctx context.Context, client *http.Client) (sample, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+daemonAddress+"/metrics", nil)
	if err != nil {
		return sample{}, err
	}
	response, err := client.Do(request)
	if err != nil {
		return sample{}, err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return sample{}, err
	}
	needed := []string{`cke_operation_phase{phase="completed"}`, cpuMetric, passesMetric}
	for _, q := range quantities {
		needed = append(needed, q.metric)
	}
	values, err := metrics.Parse(text, needed...)
	if err != nil {
		return sample{}, err
	}
	for _, series := range needed {
		if values[series] == 0 {
			return sample{}, fmt.Errorf("%s is zero in /metrics", series)
		}
	}
	return sample{at: time.Now(), values: values}, nil
}

// operations counts those that the daemon has run.
func (s sample) operations() (count float64) {
	for series, value := range s.values {
		if strings.HasPrefix(series, "cke_operations_total{") {
			count += value
		}
	}
	return count
}

// saveSamples writes a table into the folder for profiles, if there is one.
func saveSamples(dir string, samples []sample) error {
	if dir == "" {
		return nil
	}
	columns := []string{cpuMetric, passesMetric}
	for _, q := range quantities {
		columns = append(columns, q.metric)
	}
	table := []byte("seconds\t" + strings.Join(columns, "\t") + "\n")
	for _, s := range samples {
		table = fmt.Appendf(table, "%.0f", s.at.Sub(samples[0].at).Seconds())
		for _, metric := range columns {
			table = strconv.AppendFloat(append(table, '\t'), s.values[metric], 'f', -1, 64)
		}
		table = append(table, '\n')
	}
	return os.WriteFile(filepath.Join(dir, "idle.tsv"), table, 0o644)
}
