// Command optimizer compares our BOP-Elites with pyribs, Sobol sampling and
// MAP-Elites, and prints the result as Markdown tables.
//
//	go run -C bench ./optimizer
//
// pyribs is installed from PyPI into a virtual environment, and takes about half an hour of CPU for each seed.
// Each finished run is kept, so an interrupted comparison resumes; -rerun measures our optimizer again.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"

	"github.com/orchestrator/orchestrator/bench/optimizer/problems"
	"github.com/orchestrator/orchestrator/optimizer"
)

// firstSeed is far from the small seeds that the optimizer was developed on.
const firstSeed = 7001

type options struct {
	cacheDir   string
	seeds      int
	rivalSeeds int
	rivalEvals int
	rerun      bool
	rivalOnly  bool
}

func main() {
	var o options
	flag.StringVar(&o.cacheDir, "keep", "../.cache/bench-optimizer", "the `directory` for finished runs and the Python environment")
	flag.IntVar(&o.seeds, "seeds", 10, "seeds for each method but pyribs")
	flag.IntVar(&o.rivalSeeds, "rival-seeds", 3, "seeds for pyribs; 0 leaves it out")
	flag.IntVar(&o.rivalEvals, "rival-evaluations", 300, "evaluations for each seed of the corrected pyribs")
	flag.BoolVar(&o.rerun, "rerun", false, "measure our optimizer again, keeping the runs of pyribs")
	flag.BoolVar(&o.rivalOnly, "rival-only", false, "run the corrected pyribs and nothing else")
	flag.Parse()
	runtime.GOMAXPROCS(1) // as for pyribs
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := runComparison(ctx, o)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func runComparison(ctx context.Context, o options) error {
	var all results
	var large scale
	if !o.rivalOnly {
		var err error
		// First, so that the peak of memory is its own.
		if large, err = loadOrMeasure(o.cacheDir, "scale", o.rerun, func() (scale, error) { return measureScale(ctx) }); err != nil {
			return err
		}
	}
	for _, s := range planSeries(o) {
		for seed := range uint64(s.seeds) {
			name := fmt.Sprintf("%s-%s-%d-%d", s.problem.Name, s.method.name, s.evals, firstSeed+seed)
			r, err := loadOrMeasure(o.cacheDir, name, o.rerun && !s.method.rival, func() (run, error) {
				return s.method.search(ctx, s.problem, s.evals, firstSeed+seed)
			})
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			s.runs = append(s.runs, r)
		}
		if len(s.runs) > 0 {
			all = append(all, s)
		}
	}
	fmt.Print(all.formatTargets(large), "\n", all.formatCurves())
	return nil
}

// method is a way to search.
type method struct {
	name   string
	rival  bool
	search func(ctx context.Context, p problems.Problem, evals int, seed uint64) (run, error)
}

// series is a method's runs on one problem, a run for each seed.
type series struct {
	problem      problems.Problem
	method       method
	evals, seeds int
	runs         []run
}

// The methods' names.
const (
	byDefault = "default"
	literal   = "literal"
	sobol     = "sobol"
	mapElites = "map-elites"
	fairRival = "pyribs-corrected"
	released  = "pyribs-released"
)

func planSeries(o options) []series {
	arm := problems.Arm()
	rivals := []series{
		{problem: arm, method: method{fairRival, true, newPyribsSearch(o.cacheDir, "--corrected")}, evals: o.rivalEvals, seeds: o.rivalSeeds},
	}
	if o.rivalOnly {
		return rivals
	}
	rivals = append(rivals,
		series{problem: arm, method: method{released, true, newPyribsSearch(o.cacheDir)}, evals: 100, seeds: min(o.rivalSeeds, 1)})
	var all []series
	for _, m := range []method{
		{name: byDefault, search: newOurSearch(optimizer.Default)},
		{name: literal, search: newOurSearch(optimizer.BOPElites)},
		{name: sobol, search: newOurSearch(optimizer.Sobol)},
		{name: mapElites, search: searchMAPElites},
	} {
		all = append(all,
			series{problem: arm, method: m, evals: 300, seeds: o.seeds},
			series{problem: problems.Rosenbrock(), method: m, evals: 150, seeds: o.seeds})
		if m.name != mapElites { // which mutates continuous parameters only
			all = append(all, series{problem: problems.NoisyMixed(), method: m, evals: 60, seeds: o.seeds})
		}
	}
	return append(all, rivals...)
}
