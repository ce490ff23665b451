package idle

import (
	"math/rand/v2"
	"testing"
)

func TestGrowthTellsASlowLeakFromNoise(t *testing.T) {
	// Each leak is per sample, of which 30 minutes have 121.
	leaks := map[string]float64{"heap goal": 20 << 10, "resident memory": 80 << 10, "goroutines": 1.0 / 50, "open files": 1.0 / 50}
	for _, q := range quantities {
		for _, leak := range []float64{0, leaks[q.name]} {
			random := rand.New(rand.NewPCG(1, 2))
			samples := make([]sample, 121)
			for i := range samples {
				value := 100*q.scale + float64(int(leak*float64(i))) + random.Float64()*q.tolerance*q.scale
				if i > 60 && i%3 == 0 {
					value += 30 * q.scale // A burst, which is given back.
				}
				samples[i].values = map[string]float64{q.metric: value}
			}
			if check := q.growth(samples); check.Missed != (leak > 0) {
				t.Errorf("%s, leaking %v a sample: %+v", q.name, leak, check)
			}
		}
		if check := q.growth(make([]sample, 2)); !check.Missed {
			t.Errorf("%s: too few samples met the target", q.name)
		}
	}
}
