package clusterfile

import "go.yaml.in/yaml/v3"

// MaxSize is the most bytes that a file may have, before and after its aliases are expanded.
const MaxSize = 16 << 20

const (
	maxEntries = 1_000_000 // keys and list items
	maxDepth   = 64
	// maxPathLength bounds the work per value under a very long key.
	maxPathLength = 512
)

// countSeparators estimates the entries of a file from its punctuation. The parser
// spends some 200 bytes on a value of two, so this has to be known before it runs.
func countSeparators(text []byte) int {
	count := 0
	for i, c := range text {
		switch c {
		case ',', '[', '{':
			count++
		case ':', '-', '?':
			if i+1 == len(text) || text[i+1] <= ' ' || text[i+1] >= 0x80 {
				count++
			}
		}
	}
	return count
}

// extent is the size of a node once its aliases are expanded.
type extent struct{ entries, bytes, depth int }

// extents remembers anchored nodes, so that each is measured once. One that is
// still being measured maps to nil.
type extents map[*yaml.Node]*extent

func (known extents) measure(n *yaml.Node, level int) (extent, *Problem) {
	line := n.Line
	n = follow(n)
	if size, found := known[n]; found {
		if size == nil {
			return extent{}, fatalf(line, "the alias *%s is inside its own anchor", n.Anchor)
		}
		if level+size.depth > maxDepth {
			return extent{}, tooDeep(line)
		}
		return *size, nil
	}
	if level > maxDepth {
		return extent{}, tooDeep(line)
	}
	if n.Anchor != "" {
		known[n] = nil
	}
	size := extent{bytes: len(n.Value)}
	for i, child := range n.Content {
		inner, problem := known.measure(child, level+1)
		if problem != nil {
			return extent{}, problem
		}
		if n.Kind == yaml.SequenceNode || i%2 == 0 {
			size.entries++
		}
		size = extent{size.entries + inner.entries, size.bytes + inner.bytes, max(size.depth, inner.depth+1)}
		if size.entries > maxEntries || size.bytes > MaxSize {
			return extent{}, fatalf(child.Line, "with its aliases expanded, the file passes the limit of %d entries or %d MiB", maxEntries, MaxSize>>20)
		}
	}
	if n.Anchor != "" {
		known[n] = &size
	}
	return size, nil
}

func tooDeep(line int) *Problem {
	return fatalf(line, "values are nested deeper than the limit of %d levels", maxDepth)
}
