package optimizer

import "slices"

// One extreme value, such as a penalty of -1e9, makes all others indistinguishable to a model.
// The models are therefore trained on clipped values. Reports never use them: see reconcileEstimate.

// A value is an outlier if it is this many times further below a typical result than the best result is above it.
// For an exact objective, predictions use the larger distance, because they must be accurate in poor regions too.
const searchOutlierDistance, reportOutlierDistance = 30, 1e5

// clipOutliers compresses, in place and in order, the objectives that lie far below the others, if one is beyond outlierDistance.
// The scale comes from the first results, because later ones cluster around the optimum. It is at
// least minScale, so that a spread smaller than the measurement error makes no outliers.
func clipOutliers(objectives []float64, minScale, outlierDistance float64) {
	const sampleSize, clusterGap = 10, 1000
	if len(objectives) < sampleSize {
		return
	}
	sample, best := slices.Sorted(slices.Values(objectives[:sampleSize])), slices.Max(objectives)
	typical := sample[3]
	for i := 4; i <= 6; i++ { // a majority of outliers is recognized only by a large gap
		if sample[i] < best && sample[i]-sample[i-1] > clusterGap*(best-sample[i]) {
			typical = sample[i]
		}
	}
	scale := max(best-typical, minScale)
	if scale == 0 || slices.Min(objectives) >= typical-outlierDistance*scale {
		return
	}
	threshold := typical - scale
	for i, y := range objectives {
		if y < threshold {
			objectives[i] = threshold - scale + scale/(1+(threshold-y)/scale)
		}
	}
}

// clipDescriptors clamps values, in place, if some lie far outside a. It leaves them if most are
// outside, because their differences then show the direction toward a.
func clipDescriptors(values []float64, a Axis) {
	const outlierWidths = 10
	lo, hi := a.Edges[0], a.Edges[a.Bins()]
	countBeyond := func(widths float64) (count int) {
		for _, v := range values {
			if max(lo-v, v-hi) > widths*(hi-lo) {
				count++
			}
		}
		return count
	}
	if countBeyond(outlierWidths) == 0 || countBeyond(1) > len(values)/2 {
		return
	}
	for i, v := range values {
		values[i] = clamp(v, lo-(hi-lo)/2, hi+(hi-lo)/2)
	}
}
