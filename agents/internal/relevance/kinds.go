package relevance

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	secretNames = strings.Fields(`.envrc .netrc _netrc .npmrc .pypirc .pgpass .htpasswd .git-credentials .dockercfg
		.dev.vars kubeconfig id_rsa id_dsa id_ecdsa id_ed25519`)
	secretExtensions  = strings.Fields(".env .pem .key .p8 .p12 .pfx .ppk .jks .keystore .kdbx .gpg .tfvars .tfstate")
	secretDirectories = strings.Fields(".ssh .aws .gnupg .kube .secrets")
	dataExtensions    = strings.Fields(".json .yaml .yml .toml .ini .txt .xml .properties .conf .cfg .csv")
	templateSuffixes  = strings.Fields(".example .sample .template")
	lockNames         = strings.Fields("go.sum go.work.sum package-lock.json npm-shrinkwrap.json pnpm-lock.yaml packages.lock.json package.resolved .terraform.lock.hcl")
	opaqueExtensions  = strings.Fields(`.lock .lockb .lockfile .map .png .jpg .jpeg .gif .ico .webp .pdf .zip .gz .tar .jar
		.exe .so .a .o .wasm .woff .woff2 .ttf .mp3 .mp4`)
	testDirectories     = strings.Fields("test tests __tests__")
	vendoredDirectories = strings.Fields("vendor node_modules third_party testdata fixtures dist")

	privateKey = regexp.MustCompile(`-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\s|\\[nr])+[A-Za-z0-9+/:, -]{20}`)
)

func isInDirectory(name string, directories []string) bool {
	parent, _ := path.Split(name)
	for element := range strings.SplitSeq(parent, "/") {
		if slices.Contains(directories, element) {
			return true
		}
	}
	return false
}

func isSecret(name string) bool {
	name = strings.ToLower(name)
	base, extension := path.Base(name), path.Ext(name)
	if slices.Contains(templateSuffixes, extension) {
		return false
	}
	// secrets.yaml holds secrets; secrets.go only handles them.
	isData := extension == "" || slices.Contains(dataExtensions, extension)
	hasSecretName := strings.Contains(base, "secret") || strings.Contains(base, "credential") || isInDirectory(name, []string{"secrets"}) ||
		strings.HasPrefix(base, "service-account") || strings.HasPrefix(base, "service_account")
	return isData && hasSecretName || strings.HasPrefix(base, ".env.") || strings.HasPrefix(base, ".env-") ||
		slices.Contains(secretNames, base) || slices.Contains(secretExtensions, extension) || isInDirectory(name, secretDirectories)
}

// isWithheld reports whether a file's name rules out showing it.
func isWithheld(name string) bool {
	base := strings.ToLower(path.Base(name))
	return slices.Contains(lockNames, base) || slices.Contains(opaqueExtensions, path.Ext(base)) ||
		strings.Contains(base, ".min.") || isSecret(name)
}

// isProjectMetadata reports a file that is not listed, and is shown only when named: a small
// model plans to edit whatever it sees.
func isProjectMetadata(name string) bool {
	return slices.Contains([]string{".gitignore", "orchestrator.yaml", "AGENTS.md", "CLAUDE.md"}, name) || strings.HasPrefix(name, ".orchestrator/")
}

// isProse reports whether name is documentation or a changelog.
func isProse(name string) bool {
	base := strings.ToLower(path.Base(name))
	return slices.Contains([]string{".md", ".rst", ".adoc"}, path.Ext(base)) || slices.Contains([]string{"changes", "changelog", "news"}, base)
}

func isBinary(data []byte) bool { return bytes.IndexByte(data, 0) >= 0 }

func isGenerated(data []byte) bool {
	head := data[:min(len(data), 512)]
	return bytes.Contains(head, []byte("DO NOT EDIT")) || bytes.Contains(head, []byte("@generated"))
}

// stripTestAffix returns a file's name without its directory and the marks of a test, and whether it had such marks.
func stripTestAffix(name string) (base string, isTest bool) {
	base = path.Base(name)
	extension := path.Ext(base)
	stem := strings.TrimSuffix(base, extension)
	for _, suffix := range []string{"_test", "_spec", ".test", ".spec", "Test", "Tests"} {
		if cut, ok := strings.CutSuffix(stem, suffix); ok {
			return cut + extension, true
		}
	}
	stem, isTest = strings.CutPrefix(stem, "test_")
	return stem + extension, isTest
}

// findTestCounterpart returns the test of a source file, or the source of a test: the one in the same directory, or
// else the only one of that name.
func findTestCounterpart(name string, files []string) string {
	base, isTest := stripTestAffix(name)
	stem := strings.TrimSuffix(base, path.Ext(base))
	var found []string
	for _, file := range files {
		if !strings.Contains(file, stem) {
			continue
		}
		if otherBase, otherIsTest := stripTestAffix(file); otherBase == base && otherIsTest != isTest {
			if path.Dir(file) == path.Dir(name) {
				return file
			}
			found = append(found, file)
		}
	}
	if len(found) == 1 && path.Ext(name) != ".go" { // Go keeps tests in their package's directory
		return found[0]
	}
	return ""
}
