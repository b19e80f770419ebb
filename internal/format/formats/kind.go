package formats

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// kind says how to read a file.
type kind int

const (
	unknownFile kind = iota
	dataFile         // YAML or JSON
	tomlFile
	shellFile
	proseFile
	makeFile
	unitFile
	quadletFile
	dropInFile
	// commandFile holds commands in a language that is not parsed. It is searched for a launch, line by line.
	commandFile
	// sourceFile is a program, which builds its commands in ways that no search would find.
	sourceFile
)

// identity is what a file is.
type identity struct {
	kind kind
	// language is what to call a commandFile or a sourceFile.
	language string
}

// identities are by a file's extension or whole name, or the program on its #! line.
var identities = func() map[string]identity {
	all := map[string]identity{}
	for is, names := range map[identity]string{
		{kind: dataFile}:    ".yaml .yml .json .jsonc",
		{kind: tomlFile}:    ".toml",
		{kind: shellFile}:   ".sh .bash .zsh .ksh .bats sh bash dash ash ksh mksh zsh bats busybox",
		{kind: proseFile}:   ".txt",
		{kind: makeFile}:    ".mk .make makefile gnumakefile make",
		{kind: unitFile}:    ".service .kube",
		{kind: quadletFile}: ".container",

		{commandFile, "PowerShell"}: ".ps1 .psm1 pwsh", {commandFile, "a batch file"}: ".bat .cmd",
		{commandFile, "a fish script"}: ".fish fish", {commandFile, "a justfile"}: ".just .justfile justfile just",
		{commandFile, "a Dockerfile"}: ".dockerfile dockerfile containerfile", {commandFile, "a Procfile"}: "procfile",
		{commandFile, "a Jenkinsfile"}: "jenkinsfile", {commandFile, "a Tiltfile"}: "tiltfile",
		{commandFile, "a Vagrantfile"}: "vagrantfile", {commandFile, "HCL"}: ".tf .hcl .nomad",
		{commandFile, "a file of settings"}: ".conf .ini .cfg .cron",

		{sourceFile, "Python"}: ".py .pyw .ipynb python uv", {sourceFile, "Go"}: ".go", {sourceFile, "Rust"}: ".rs",
		{sourceFile, "JavaScript"}: ".js .mjs .cjs .jsx node", {sourceFile, "TypeScript"}: ".ts .mts .tsx deno bun tsx",
		{sourceFile, "Java"}: ".java", {sourceFile, "Kotlin"}: ".kt .kts", {sourceFile, "Scala"}: ".scala",
		{sourceFile, "Ruby"}: ".rb ruby", {sourceFile, "PHP"}: ".php php", {sourceFile, "Perl"}: ".pl perl",
		{sourceFile, "C#"}: ".cs", {sourceFile, "C"}: ".c", {sourceFile, "C++"}: ".cc .cpp",
		{sourceFile, "Elixir"}: ".ex .exs", {sourceFile, "Swift"}: ".swift", {sourceFile, "Nix"}: ".nix",
		{sourceFile, "Jsonnet"}: ".jsonnet .libsonnet", {sourceFile, "CUE"}: ".cue", {sourceFile, "Lua"}: ".lua lua",
	} {
		for name := range strings.FieldsSeq(names) {
			all[name] = is
		}
	}
	return all
}()

var templateExtensions = strings.Fields(".tmpl .tpl .template .j2 .jinja .jinja2 .erb .in .envsubst .gotmpl .tftpl")

func hasTemplateName(path string) bool {
	return slices.Contains(templateExtensions, strings.ToLower(filepath.Ext(path)))
}

func identifyByName(path string) identity {
	name := strings.ToLower(filepath.Base(path))
	if hasTemplateName(name) {
		name = strings.TrimSuffix(name, filepath.Ext(name))
	}
	if dir := filepath.Dir(path); strings.HasSuffix(dir, "container.d") || strings.HasSuffix(dir, "service.d") {
		return identity{kind: dropInFile}
	} else if is, known := identities[filepath.Ext(name)]; known {
		return is
	}
	// Such as Makefile.local. Any other name there is a program's, for a #! line.
	if stem, _, _ := strings.Cut(name, "."); strings.HasSuffix(stem, "file") && filepath.Ext(name) != ".md" {
		return identities[stem]
	}
	return identity{}
}

var shebang = regexp.MustCompile(`^#![ \t]*(?:\S*/)?(?:env[ \t]+(?:-\S+[ \t]+|\w+=\S*[ \t]+)*(?:\S*/)?)?([a-z]+)`)

// identify lets a #! line overrule the name.
func identify(path, start string) identity {
	program := shebang.FindStringSubmatch(start)
	if program == nil {
		return identifyByName(path)
	} else if is, known := identities[program[1]]; known {
		return is
	} else if is := identifyByName(path); is.kind != unknownFile {
		return is
	}
	return identity{commandFile, "a script for " + program[1]}
}

// mayBeBareScript is for text with no extension and no #! line, such as a crontab. LICENSE and its like are pages.
func mayBeBareScript(path, start string) bool {
	name := filepath.Base(path)
	return !strings.Contains(name, ".") && name != strings.ToUpper(name) && !strings.Contains(start, "\x00")
}

// markers are in every document that a reader takes, or that holds a command which starts a container.
var markers = strings.Fields(`apiVersion services include volumes networks ociVersion HostConfig RootFS rootfs
	kubeletconfig runtime classes schema jobs runArgs dockerComposeFile image releases \u \x \U`)

func hasMarker(text string) bool {
	return slices.ContainsFunc(markers, func(marker string) bool { return strings.Contains(text, marker) })
}

var (
	objectText = regexp.MustCompile(`(?m)(^|[{,])[\s-]*"?apiVersion"?\s*:`)
	podText    = regexp.MustCompile(`\b(containers|image)"?\s*:|NetworkPolicy|RuntimeClass|KubeletConfiguration`)
	otherSpec  = regexp.MustCompile(
		`"(ociVersion|HostConfig)"\s*:|(?m)^services:.*\n(([ \t#].*)?\n)*?[ \t]+(image|build):`)
	specName = regexp.MustCompile(`^((docker-|podman-)?compose(\..*)?\.ya?ml|daemon\.json|\.?devcontainer\.json)$`)
	// A line that is only a variable is envsubst's, and the last three are of format strings.
	templateText = regexp.MustCompile(
		`(?m)\{\{.*\}\}|\{%|<%|\$\{\w+\}|^\s*\$\w+\s*$|: \$\w+|\{\w+\}|%\(\w+\)s|: %[sdv]`)
)

// isPlainlySpec is for a file that could not be parsed. Only such a one is bad input.
func isPlainlySpec(path, text string) bool {
	return specName.MatchString(filepath.Base(path)) ||
		strings.Contains(text, "apiVersion") && objectText.MatchString(text) && podText.MatchString(text) ||
		slices.ContainsFunc([]string{"ociVersion", "HostConfig", "services:"}, func(key string) bool {
			return strings.Contains(text, key)
		}) && otherSpec.MatchString(text) && !strings.Contains(filepath.Base(path), "values")
}
