package edit

import (
	"encoding/csv"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	goparser "go/parser"
	"go/token"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	"go.yaml.in/yaml/v4"
	"mvdan.cc/sh/v3/syntax"
)

// A fileFormat is a format for which a parser is compiled in.
type fileFormat struct {
	name       string
	extensions string
	parse      func(text string) error
}

var fileFormats = []fileFormat{
	{"JSON", ".json .ipynb .webmanifest .geojson .avsc", parseJSON},
	{"JSON Lines", ".jsonl .ndjson", parseJSONLines},
	{"YAML", ".yaml .yml .cff", parseYAML},
	{"TOML", ".toml", parseTOML},
	{"XML", ".xml .svg .xsd .xsl .xaml .plist .resx .props .targets .csproj .fsproj .vcxproj .storyboard", parseXML},
	{"CSV", ".csv", parseCSV},
	{"Go", ".go", parseGo},
	{"shell", ".sh .bash", parseShell},
}

// findFormat returns the index in fileFormats of the format of the file name, or -1.
func findFormat(name string) int {
	extension := strings.ToLower(path.Ext(name))
	return slices.IndexFunc(fileFormats, func(f fileFormat) bool { return slices.Contains(strings.Fields(f.extensions), extension) })
}

// CheckSyntax returns an error if the file name parsed with the content before and does not parse
// with the content after. It accepts formats that have no parser here, and test fixtures, which may
// be invalid on purpose.
func CheckSyntax(name, before, after string) error {
	i := findFormat(name)
	isFixture := slices.ContainsFunc(strings.Split(path.Dir(name), "/"), func(directory string) bool {
		return slices.Contains([]string{"testdata", "fixtures", "__fixtures__"}, directory)
	})
	if i < 0 || isFixture {
		return nil
	}
	format := fileFormats[i]
	err := format.parse(strings.TrimPrefix(after, bom))
	if err == nil || isEmpty(before) || format.parse(strings.TrimPrefix(before, bom)) != nil {
		return nil
	}
	// A parser's message can quote the file, so it is truncated to one line.
	message, _, _ := strings.Cut(err.Error(), "\n")
	return fmt.Errorf("%s was valid %s and is invalid after the edit: %s", name, format.name, truncateLine(message))
}

func parseJSON(text string) error {
	err := json.Unmarshal([]byte(text), new(json.RawMessage))
	if syntaxErr, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d: %w", 1+strings.Count(text[:max(0, min(int(syntaxErr.Offset), len(text))-1)], "\n"), err)
	}
	return err
}

func parseJSONLines(text string) error {
	for i, line := range strings.Split(text, "\n") {
		if !isBlank(line) && !json.Valid([]byte(line)) {
			return fmt.Errorf("line %d is not one JSON value", i+1)
		}
	}
	return nil
}

// readUntilEOF calls read until it fails, and returns that error unless it is [io.EOF].
func readUntilEOF(read func() error) error {
	for {
		if err := read(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func parseYAML(text string) error {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	return readUntilEOF(func() error { return decoder.Decode(new(yaml.Node)) })
}

func parseTOML(text string) error {
	_, err := toml.Decode(text, new(struct{}))
	return err
}

func parseXML(text string) error {
	decoder := xml.NewDecoder(strings.NewReader(text))
	decoder.CharsetReader = func(_ string, decoded io.Reader) (io.Reader, error) { return decoded, nil }
	return readUntilEOF(func() error {
		_, err := decoder.Token()
		return err
	})
}

func parseCSV(text string) error {
	_, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	return err
}

func parseGo(text string) error {
	_, err := goparser.ParseFile(token.NewFileSet(), "", text, goparser.SkipObjectResolution)
	return err
}

func parseShell(text string) error {
	_, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	return err
}
