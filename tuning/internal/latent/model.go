// Package latent infers the effects of configurations from evaluations on different tasks.
//
// The latent value of configuration c on task t is u = f(c) + b(t). The effects f have a Gaussian process prior, and
// the task effects b are independent Gaussians. An observation is u plus Gaussian noise, or a score from 0 to 1 with
// mean logistic(u), which is the Rasch model. Inference is expectation propagation (Rasmussen and Williams, 2006,
// section 3.6) with b integrated out, so an observation takes O(n²) time for n configurations, whatever the task count.
package latent

import (
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// Likelihood is the distribution of an observation given its latent value.
type Likelihood int

// The likelihoods.
const (
	Gaussian Likelihood = iota
	Logistic
)

// Model is the posterior of the effects. Configurations are indexes into the points of the last [Model.Fit], which
// must be called before any method but Add. A Model is not safe for concurrent use.
type Model struct {
	likelihood Likelihood
	prior      Prior
	points     []Point
	tasks      []task

	// The hyperparameters, as multiples of their values in prior.
	componentScales  []float64
	individualScales []float64
	individualScale  float64
	taskScale        float64
	dispersionScale  float64
	// repeatCorrelation is the fraction of the noise that evaluations of one configuration on one task share.
	repeatCorrelation float64

	mean       []float64
	covariance *mat.Dense
	// With prior covariance K and site precision A, weights is K⁻¹(mean − prior mean) and reduction is (I + AK)⁻¹A.
	// Both are as of the last Fit.
	weights   []float64
	reduction *mat.Dense
	variances []float64
}

// task holds the observations of one task.
type task struct {
	cells []cell
	// precision and shift are the sums over cells.
	precision, shift float64
}

// cell holds the observations of one configuration on one task.
type cell struct {
	index                  int
	count, sum, sumSquares float64
	// precision and shift are the natural parameters of the Gaussian site that stands for the likelihood.
	precision, shift float64
}

func (t *task) setSite(c *cell, precision, shift float64) {
	t.precision += precision - c.precision
	t.shift += shift - c.shift
	c.precision, c.shift = precision, shift
}

// New returns a model of taskCount tasks with no observations.
func New(likelihood Likelihood, prior Prior, taskCount int) *Model {
	return &Model{
		likelihood: likelihood, prior: prior, tasks: make([]task, taskCount),
		individualScale: 1, taskScale: 1, dispersionScale: 1, repeatCorrelation: priorRepeatCorrelation,
	}
}

// Add records an observation of the configuration at index. The posterior ignores it until the next [Model.Fit].
func (m *Model) Add(index, taskIndex int, value float64) { m.addToCell(index, taskIndex, value) }

func (m *Model) addToCell(index, taskIndex int, value float64) *cell {
	t := &m.tasks[taskIndex]
	position := slices.IndexFunc(t.cells, func(c cell) bool { return c.index == index })
	if position < 0 {
		position = len(t.cells)
		t.cells = append(t.cells, cell{index: index})
	}
	c := &t.cells[position]
	c.count++
	c.sum += value
	c.sumSquares += value * value
	return c
}

// Remove deletes the observations of the configuration at index, so that the next [Model.Fit] may put another point there.
func (m *Model) Remove(index int) {
	for i := range m.tasks {
		t := &m.tasks[i]
		if position := slices.IndexFunc(t.cells, func(c cell) bool { return c.index == index }); position >= 0 {
			t.setSite(&t.cells[position], 0, 0)
			t.cells = slices.Delete(t.cells, position, position+1)
		}
	}
	m.individualScales[index] = m.individualScale
}

// Observe records an observation of the configuration at index, and updates the posterior by one rank.
func (m *Model) Observe(index, taskIndex int, value float64) {
	c, t := m.addToCell(index, taskIndex, value), &m.tasks[taskIndex]
	taskPrecision := m.computeTaskPrecision(t)
	// gain is the covariance of each effect with the latent value u of c.
	gain := slices.Clone(m.covariance.RawRowView(index))
	for _, other := range t.cells {
		floats.AddScaled(gain, -other.precision/taskPrecision, m.covariance.RawRowView(other.index))
	}
	latent := Normal{m.mean[index] + m.TaskEffect(taskIndex).Mean, gain[index] + 1/taskPrecision}
	for _, other := range t.cells {
		latent.Variance -= other.precision / taskPrecision * gain[other.index]
	}
	precision, shift := m.computeSite(c, latent)
	denominator := 1 + (precision-c.precision)*latent.Variance
	if denominator > 0 {
		floats.AddScaled(m.mean, (shift-c.shift-(precision-c.precision)*latent.Mean)/denominator, gain)
		for i, g := range gain {
			floats.AddScaled(m.covariance.RawRowView(i), -g*(precision-c.precision)/denominator, gain)
		}
		t.setSite(c, precision, shift)
	}
}

// Normal is a Gaussian distribution.
type Normal struct{ Mean, Variance float64 }

// Effect returns the posterior of the effect of the configuration at index.
func (m *Model) Effect(index int) Normal {
	return Normal{m.mean[index], max(m.covariance.At(index, index), 0)}
}

// Covariance returns the posterior covariance of the effects at indexes i and j.
func (m *Model) Covariance(i, j int) float64 { return m.covariance.At(i, j) }

// TaskEffect returns the posterior of a task's effect, given that the effects of the configurations equal their means.
func (m *Model) TaskEffect(taskIndex int) Normal {
	t := &m.tasks[taskIndex]
	shift, precision := t.shift, m.computeTaskPrecision(t)
	for _, c := range t.cells {
		shift -= c.precision * m.mean[c.index]
	}
	return Normal{shift / precision, 1 / precision}
}

func (m *Model) computeTaskPrecision(t *task) float64 {
	return 1/(m.taskScale*m.prior.TaskVariance) + t.precision
}

// Dispersion returns the noise variance of a Gaussian model, or the multiple of the Bernoulli variance of a logistic one.
func (m *Model) Dispersion() float64 { return m.dispersionScale * m.prior.Dispersion }

// computeWeight returns the number of independent observations that count repeats of one cell are worth.
func (m *Model) computeWeight(count float64) float64 {
	return count / (1 + max(count-1, 0)*m.repeatCorrelation)
}

// PredictNoise returns the variance with which one more observation measures an effect with the given mean, on a task
// where that configuration has repeatCount observations already.
func (m *Model) PredictNoise(effectMean float64, taskEffect Normal, repeatCount int) float64 {
	precision := (m.computeWeight(float64(repeatCount+1)) - m.computeWeight(float64(repeatCount))) / m.Dispersion()
	if m.likelihood == Logistic {
		scale := computeProbitScale(taskEffect.Variance)
		p := computeLogistic(scale * (effectMean + taskEffect.Mean))
		precision *= scale * p * (1 - p)
	}
	return 1/max(precision, minPrecision) + taskEffect.Variance
}

// MinNoise returns a lower bound on [Model.PredictNoise].
func (m *Model) MinNoise() float64 {
	if m.likelihood == Logistic {
		return 4 * m.Dispersion()
	}
	return m.Dispersion()
}

// Predict returns the posterior of the effect at each of points, as of the last [Model.Fit].
func (m *Model) Predict(points []Point) []Normal {
	if len(points) == 0 {
		return nil
	}
	cross := mat.NewDense(len(points), len(m.points), nil)
	components := make([]float64, len(m.variances))
	for i := range points {
		for j := range m.points {
			computeComponents(components, &points[i], &m.points[j])
			cross.Set(i, j, floats.Dot(components, m.variances))
		}
	}
	var reduced mat.Dense
	reduced.Mul(cross, m.reduction)
	predictions := make([]Normal, len(points))
	for i := range points {
		computeComponents(components, &points[i], &points[i])
		variance := floats.Dot(components, m.variances) + m.individualScale*individualFraction*m.prior.EffectVariance
		predictions[i] = Normal{
			Mean:     m.prior.computeMean(&points[i]) + floats.Dot(cross.RawRowView(i), m.weights),
			Variance: max(variance-floats.Dot(cross.RawRowView(i), reduced.RawRowView(i)), 0),
		}
	}
	return predictions
}

// ComputeImportance returns each coordinate's fraction of the variance of the main effects over the points, as of the
// last [Model.Fit]. The fractions are all 0 if no effect varies.
func (m *Model) ComputeImportance() []float64 {
	components := make([]float64, len(m.variances))
	importance := make([]float64, len(m.variances)-mainEffects)
	sums, effects := make([]float64, len(importance)), make([]float64, len(importance))
	for i := range m.points {
		clear(effects)
		for j, weight := range m.weights {
			computeComponents(components, &m.points[i], &m.points[j])
			floats.AddScaled(effects, weight, components[mainEffects:])
		}
		for k, effect := range effects {
			scaledEffect := effect * m.variances[mainEffects+k]
			sums[k] += scaledEffect
			importance[k] += scaledEffect * scaledEffect
		}
	}
	for k, sum := range sums {
		importance[k] = max(importance[k]-sum*sum/float64(len(m.points)), 0)
	}
	if total := floats.Sum(importance); total > 1e-12 {
		floats.Scale(1/total, importance)
		return importance
	}
	return make([]float64, len(importance))
}
