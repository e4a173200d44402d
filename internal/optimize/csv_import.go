package optimize

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/orchestrator/orchestrator/internal/command"
	"github.com/orchestrator/orchestrator/internal/textfile"
	"github.com/orchestrator/orchestrator/optimizer"
)

const maxCSVBytes = 64 << 20

// readCSV returns the evaluations in a file that WriteCSV wrote, also after a spreadsheet saved it.
func readCSV(path string, space Space) ([]evaluation, error) {
	text, err := textfile.Read(path, maxCSVBytes)
	if err != nil {
		return nil, err
	}
	reader, header := findHeader(text)
	if header == nil {
		return nil, fmt.Errorf(`%s: no row has an "objective" column: expected a file that --csv wrote`, path)
	}
	for i, name := range header {
		header[i] = normalizeColumn(name, space)
	}
	if err := checkColumns(header, space); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var evaluations []evaluation
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return evaluations, nil
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if strings.TrimSpace(strings.Join(cells, "")) == "" {
			continue
		}
		e, err := parseRow(header, cells, space)
		if err != nil {
			line, _ := reader.FieldPos(0)
			return nil, fmt.Errorf("%s:%d: %w", path, line, err)
		}
		evaluations = append(evaluations, e)
	}
}

// findHeader returns the first row with an objective column, or nil, and a reader of the rows after it.
func findHeader(text string) (*csv.Reader, []string) {
	isObjective := func(name string) bool { return strings.EqualFold(strings.TrimSpace(name), "objective") }
	for _, separator := range ",;\t" {
		reader := csv.NewReader(strings.NewReader(text))
		reader.Comma, reader.FieldsPerRecord = separator, -1
		for row, err := reader.Read(); err == nil; row, err = reader.Read() {
			if slices.ContainsFunc(row, isObjective) {
				return reader, row
			}
		}
	}
	return nil, nil
}

// fixedColumns are the columns that WriteCSV writes without a prefix.
var fixedColumns = strings.Fields("trial status elite pareto feasible imported objective objective_err cost error")

// checkColumns returns an error if header lacks a parameter and has an unknown column, which may be its misspelling.
func checkColumns(header []string, space Space) error {
	unknown := slices.IndexFunc(header, func(name string) bool {
		return name != "" && !strings.Contains(name, ".") && !slices.Contains(fixedColumns, name)
	})
	missing := slices.IndexFunc(space.Params, func(p optimizer.Param) bool { return !slices.Contains(header, paramPrefix+p.Name) })
	if unknown < 0 || missing < 0 {
		return nil
	}
	return fmt.Errorf("the parameter %q has no column, and the column %q is unknown: rename or remove that column",
		space.Params[missing].Name, header[unknown])
}

// normalizeColumn returns the name that WriteCSV gives a column. It ignores case, and accepts a
// parameter or a descriptor without its prefix.
func normalizeColumn(name string, space Space) string {
	name = strings.TrimSpace(name)
	known := slices.Clone(fixedColumns)
	for _, p := range space.Params {
		known = append(known, paramPrefix+p.Name)
	}
	for _, d := range space.Descriptors {
		known = append(known, descriptorPrefix+d.Name)
	}
	if slices.Contains(known, name) {
		return name
	}
	for _, prefix := range []string{"", paramPrefix, descriptorPrefix} {
		if i := slices.IndexFunc(known, func(column string) bool { return strings.EqualFold(column, prefix+name) }); i >= 0 {
			return known[i]
		}
	}
	if prefix, rest, ok := strings.Cut(name, "."); ok {
		return strings.ToLower(prefix) + "." + rest
	}
	return name
}

func parseRow(header, cells []string, space Space) (evaluation, error) {
	e := evaluation{Params: optimizer.Params{}}
	r := &e.Result
	r.Descriptors, r.DescriptorErrs, r.Constraints = map[string]float64{}, map[string]float64{}, map[string]float64{}
	r.Extra = map[string]json.RawMessage{}
	if len(cells) > len(header) && strings.TrimSpace(strings.Join(cells[len(header):], "")) != "" {
		return e, fmt.Errorf("the row has %d cells: expected %d", len(cells), len(header))
	}
	row := map[string]string{}
	for i, cell := range cells[:min(len(cells), len(header))] {
		if cell = strings.TrimSpace(cell); cell != "" {
			row[header[i]] = cell
		}
	}
	scalars := map[string]float64{}
	numbersByPrefix := map[string]map[string]float64{
		descriptorPrefix: r.Descriptors, descriptorErrPrefix: r.DescriptorErrs, constraintPrefix: r.Constraints,
	}
	for _, column := range slices.Sorted(maps.Keys(row)) {
		var err error
		prefix := column[:strings.IndexByte(column, '.')+1]
		name, cell := column[len(prefix):], row[column]
		switch {
		case prefix == paramPrefix:
			e.Params[name], err = parseParamCell(cell, name, space)
		case prefix == extraPrefix:
			r.Extra[name] = parseExtraCell(cell)
		case numbersByPrefix[prefix] != nil:
			numbersByPrefix[prefix][name], err = parseNumberCell(cell)
		case column == "objective" || column == "objective_err" || column == "cost":
			scalars[column], err = parseNumberCell(cell)
		}
		if err != nil {
			return e, fmt.Errorf("column %q: %w", column, err)
		}
	}
	r.Objective, r.ObjectiveErr, r.Cost = scalars["objective"], scalars["objective_err"], scalars["cost"]
	if strings.EqualFold(row["status"], string(optimizer.Failed)) {
		*r = result{Failure: &command.Failure{Reason: unescapeFormula(row["error"])}}
	} else if row["objective"] == "" {
		return e, errors.New(`the objective is empty: expected a number, or the status "failed"`)
	}
	return e, nil
}

func parseNumberCell(cell string) (float64, error) {
	value, err := strconv.ParseFloat(cell, 64)
	if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
		return 0, fmt.Errorf("invalid number %.40q: expected one such as 0.5, with a decimal point and no separators", cell)
	}
	return value, nil
}

// parseParamCell returns the value of the named parameter. A cell that matches no choice is
// returned as text, which the optimizer then rejects as outside the space.
func parseParamCell(cell, name string, space Space) (optimizer.Value, error) {
	number, err := parseNumberCell(cell)
	i := slices.IndexFunc(space.Params, func(p optimizer.Param) bool { return p.Name == name })
	if i < 0 {
		return optimizer.Text(cell), nil
	}
	choices := space.Params[i].Choices
	if choices == nil {
		return optimizer.Number(number), err
	}
	candidates := []optimizer.Value{optimizer.Text(cell), optimizer.Text(unescapeFormula(cell))}
	if err == nil {
		candidates = append(candidates, optimizer.Number(number))
	}
	if word := strings.ToLower(cell); word == "true" || word == "false" {
		candidates = append(candidates, optimizer.Bool(word == "true"))
	}
	match := slices.IndexFunc(candidates, func(v optimizer.Value) bool { return slices.Contains(choices, v) })
	return candidates[max(match, 0)], nil
}

func parseExtraCell(cell string) json.RawMessage {
	if json.Valid([]byte(cell)) {
		return json.RawMessage(cell)
	}
	return encodeJSON(unescapeFormula(cell))
}

// unescapeFormula is the inverse of escapeFormula.
func unescapeFormula(cell string) string {
	if text := strings.TrimPrefix(cell, "'"); escapeFormula(text) == cell {
		return text
	}
	return cell
}
