// Command replay measures package tuning on recorded results of real agents, and on simulated tables of other shapes,
// beside uniform allocation, successive halving, arm elimination and Optuna with its Wilcoxon pruner.
//
//	go run ./replay -data DIRECTORY
//
// A method gets 100 tasks and a budget in dollars. If a solved task is worth V dollars, the utility of a configuration
// is its solved rate minus its cost / V. Regret is the true utility that the method's pick loses, in points, averaged
// over V = 1, 3, 10, 30 and 100 times the median cost. The true values come from the other tasks.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"gonum.org/v1/gonum/stat"

	"github.com/orchestrator/orchestrator/bench/internal/python"
)

// A method returns, for each of budgets, the configuration that it picks for each of p.values.
type method func(ctx context.Context, p *problem, budgets []float64) (picks [][]int, err error)

type namedMethod struct {
	name string
	run  method
}

// suite is one problem for each seed.
type suite struct {
	name     string
	problems []*problem
}

type benchmark struct {
	tables  []*table
	suites  []suite
	methods []namedMethod
	// rows selects the rows to compute, by section, suite and method, as in "regret openhands-swebench tuning".
	rows        *regexp.Regexp
	studyCount  int
	budgetCount int
}

func main() {
	if err := runBenchmark(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func runBenchmark(ctx context.Context) error {
	cacheDirectory, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	dataDirectory := flag.String("data", "../../shared/data/replay", "the directory of the recorded tables")
	seedCount := flag.Uint64("seeds", 40, "the number of task samples for each table")
	firstSeed := flag.Uint64("first-seed", 1, "the first seed")
	studyCount := flag.Int("studies", 400, "the number of studies with equal configurations")
	budgetCount := flag.Int("budgets", 5, "the number of budgets for regret, from the smallest")
	only := flag.String("only", "",
		"a regular expression for the rows to compute, such as 'regret.*tuning', 'verdicts', 'claims' or 'latency'")
	venv := flag.String("venv", filepath.Join(cacheDirectory, "orchestrator-bench", "wilcoxon"), "where to install Optuna")
	flag.Parse()

	b := benchmark{studyCount: *studyCount, budgetCount: *budgetCount}
	if b.rows, err = regexp.Compile(*only); err != nil {
		return err
	}
	if b.tables, err = loadTables(*dataDirectory); err != nil {
		return err
	}
	addSuite := func(name string, usesPrices bool, getTable func(seed uint64) *table) {
		s := suite{name: name}
		for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
			s.problems = append(s.problems, newProblem(getTable(seed), seed, usesPrices))
		}
		b.suites = append(b.suites, s)
	}
	for _, t := range b.tables {
		addSuite(t.name, false, func(uint64) *table { return t })
		if t.prices != nil {
			addSuite(t.name+" with list prices", true, func(uint64) *table { return t })
		}
	}
	for _, s := range shapes {
		addSuite(s.name, false, s.generateTable)
	}
	// The script exits when its input closes with this process.
	getScript := sync.OnceValues(func() (*python.Script, error) {
		interpreter, err := python.Install(ctx, *venv, optunaPackages...)
		if err != nil {
			return nil, err
		}
		return python.Start(ctx, interpreter, wilcoxonScript)
	})
	b.methods = []namedMethod{
		{"tuning", runTuner},
		{"uniform", newRaceMethod(eliminateNone)},
		{"successive halving", newRaceMethod(eliminateHalf)},
		{"arm elimination", newRaceMethod(eliminateDominated)},
		{"Optuna", newOptunaMethod(getScript)},
		{"all results", pickWithAllResults},
	}
	return b.printSections(ctx)
}

func (b benchmark) printSections(ctx context.Context) error {
	for _, s := range b.suites {
		if err := b.printRegret(ctx, s); err != nil {
			return err
		}
	}
	printHeader := sync.OnceFunc(func() {
		fmt.Println("\n| table | budget | spent | useful | loses over 5 points | max loss | 95% score intervals | of elites |" +
			" 95% cost intervals | gain intervals | ratio intervals | their stated rate |\n|" + strings.Repeat("---|", 12))
	})
	for _, s := range b.suites {
		budgets := s.problems[0].budgets
		for _, budget := range []float64{budgets[2], budgets[len(budgets)-1]} {
			if !b.rows.MatchString(fmt.Sprintf("verdicts %s %g", s.name, budget)) {
				continue
			}
			printHeader()
			if err := printVerdicts(ctx, s.name, s.problems, budget); err != nil {
				return err
			}
		}
	}
	if b.rows.MatchString("claims") {
		if err := printFalseClaims(ctx, b.tables[0], b.studyCount); err != nil {
			return err
		}
	}
	if b.rows.MatchString("latency") {
		return printLatency(ctx)
	}
	return nil
}

// printRegret prints the mean regret of each method at each budget, with its standard error.
func (b benchmark) printRegret(ctx context.Context, s suite) error {
	budgets := s.problems[0].budgets
	budgets = budgets[:min(b.budgetCount, len(budgets))]
	printHeader := sync.OnceFunc(func() {
		fmt.Printf("\n| regret on %s |", s.name)
		for _, budget := range budgets {
			fmt.Printf(" $%g |", budget)
		}
		fmt.Println("\n|" + strings.Repeat("---|", 1+len(budgets)))
	})
	for _, m := range b.methods {
		if !b.rows.MatchString("regret " + s.name + " " + m.name) {
			continue
		}
		regrets := make([][]float64, len(budgets))
		for _, p := range s.problems {
			picks, err := m.run(ctx, p, budgets)
			if err != nil {
				return fmt.Errorf("%s on %s, seed %d: %w", m.name, s.name, p.seed, err)
			}
			for i := range picks {
				regrets[i] = append(regrets[i], p.computeRegret(picks[i]))
			}
		}
		printHeader()
		fmt.Printf("| %s |", m.name)
		for _, values := range regrets {
			mean, deviation := stat.MeanStdDev(values, nil)
			fmt.Printf(" %.1f ± %.1f |", mean, deviation/math.Sqrt(float64(len(values))))
		}
		fmt.Println()
	}
	return nil
}
