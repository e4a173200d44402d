// Package gp is Gaussian process regression, built for the inner loop of a search:
// predictions come in batches, and a new observation costs O(n²), not O(n³).
//
// [New] conditions a process with known hyper-parameters on data, and [Fit] finds
// the hyper-parameters. Equation numbers refer to Rasmussen and Williams,
// "Gaussian Processes for Machine Learning" (2006).
package gp
