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
)

const (
	cpuMetric    = "process_cpu_seconds_total"
	passesMetric = "cke_pass_duration_seconds_count"
)

// sample is one scrape. values has each series under its name and labels, as they were printed.
type sample struct {
	at     time.Time
	values map[string]float64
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
	s := sample{at: time.Now(), values: map[string]float64{}}
	for line := range strings.Lines(string(text)) {
		if cut := strings.LastIndexByte(line, ' '); cut > 0 && line[0] != '#' {
			if s.values[line[:cut]], err = strconv.ParseFloat(strings.TrimSpace(line[cut:]), 64); err != nil {
				return sample{}, fmt.Errorf("/metrics has the line %q: %w", line, err)
			}
		}
	}
	needed := []string{`cke_operation_phase{phase="completed"}`, cpuMetric, passesMetric}
	for _, q := range quantities {
		needed = append(needed, q.metric)
	}
	for _, series := range needed {
		if s.values[series] == 0 {
			return sample{}, fmt.Errorf("%s is zero or missing in /metrics", series)
		}
	}
	return s, nil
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
	metrics := []string{cpuMetric, passesMetric}
	for _, q := range quantities {
		metrics = append(metrics, q.metric)
	}
	table := []byte("seconds\t" + strings.Join(metrics, "\t") + "\n")
	for _, s := range samples {
		table = fmt.Appendf(table, "%.0f", s.at.Sub(samples[0].at).Seconds())
		for _, metric := range metrics {
			table = strconv.AppendFloat(append(table, '\t'), s.values[metric], 'f', -1, 64)
		}
		table = append(table, '\n')
	}
	return os.WriteFile(filepath.Join(dir, "idle.tsv"), table, 0o644)
}
