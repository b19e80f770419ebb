package docker

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/google/shlex"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/shell"
	"github.com/sandvet/sandvet/internal/verdict"
)

// quadletSecurity maps a key of [Container] to the security option that Quadlet makes of it.
var quadletSecurity = map[string]string{
	"AppArmor": "apparmor=", "NoNewPrivileges": "no-new-privileges=", "SeccompProfile": "seccomp=",
}

var (
	quadletLists = strings.Fields(
		"AddCapability Annotation DropCapability Environment GlobalArgs PodmanArgs Sysctl")
	harmlessInQuadlet = regexp.MustCompile(`^(AddHost|AutoUpdate|DNS\w*|Entrypoint|Exec|ExposeHostPort|Health\w+|` +
		`HostName|IP6?|Label|LogDriver|LogOpt|NetworkAlias|Pull|Reload\w+|Retry\w*|RunInit|StartWithPod|Stop\w+|` +
		`Timezone|WorkingDir)$`)
	// systemd fills these in.
	specifier = regexp.MustCompile(`%(\w)`)
)

// ReadQuadlet reads a .container unit, from which Podman makes a `podman run`.
func ReadQuadlet(file *format.File) error {
	settings := slices.DeleteFunc(shell.UnitSettings(shell.Whole(file.Path, file.Text)), func(s shell.Setting) bool {
		return s.Section != "Container"
	})
	home := verdict.Position{File: file.Path, Line: 1, Column: 1}
	line := newCommandLine(file, podman, nil)
	var arguments []shell.Word
	var group string
	// An empty value takes back those before it.
	cleared := map[string]int{}
	for i, setting := range settings {
		if setting.Value.Text == "" {
			cleared[setting.Key] = i + 1
		}
	}
	for i, setting := range settings {
		if i < cleared[setting.Key] {
			continue
		}
		words, err := quadletWords(setting)
		switch {
		case err != nil:
			return err
		case setting.Key == "GlobalArgs":
			line.addPodmanOwn(words)
		case setting.Key == "PodmanArgs":
			arguments = append(arguments, words...)
		case setting.Key == "Group":
			group = ":" + words[0].Text
		case !harmlessInQuadlet.MatchString(setting.Key):
			line.addQuadlet(setting.Key, words)
		}
	}
	if user := line.Last("user"); group != "" {
		line.Add("user", cmp.Or(user.Value, "0")+group, cmp.Or(user.Position, home))
	}
	if err := line.parseFlags(arguments); err != nil {
		return err
	} else if line.Image() == "" {
		return format.Incomplete{Err: verdict.BadInput(home, "this unit has no Image", "give it one under [Container]")}
	}
	if dropIns := file.Path + ".d"; format.IsFolder(dropIns) {
		line.Add(hiddenFlagsOption, filepath.Base(dropIns), home)
	}
	if line.Last("name").Name == "" {
		line.Add("name", strings.TrimSuffix(filepath.Base(file.Path), ".container"), home)
	}
	workload, err := line.add(file, format.Quadlet, home)
	if err == nil {
		workload.Notes = append(workload.Notes, "In a Quadlet unit, the flags that a fix names go in PodmanArgs.")
	}
	return err
}

func quadletWords(setting shell.Setting) ([]shell.Word, error) {
	text, at := specifier.ReplaceAllString(setting.Value.Text, "$${$1}"), setting.Value.Position(0)
	if slices.Contains(quadletLists, setting.Key) {
		return splitWords(strings.ReplaceAll(text, " #", ` \#`), at) // a # starts no comment within a line
	}
	return []shell.Word{TemplateWord(text, at)}, nil
}

// splitWords is for flags that a file holds as one string.
func splitWords(line string, at verdict.Position) (words []shell.Word, err error) {
	texts, err := shlex.Split(line)
	if err != nil {
		return nil, verdict.BadInput(at, "a quote is not closed", "close it")
	}
	for _, text := range texts {
		words = append(words, TemplateWord(text, at))
	}
	return words, nil
}

func (l *commandLine) addQuadlet(key string, words []shell.Word) {
	for _, word := range words {
		switch flag := quadletFlags[key]; {
		case quadletSecurity[key] != "":
			l.Add("security-opt", quadletSecurity[key]+word.Text, word.Position)
		case flag == "":
			l.AddUnknown(control.Capabilities, key, word.Position)
		case flag == "sdnotify" && slices.Contains([]string{"false", "no", "off", "0"}, word.Text):
			l.Add(flag, "conmon", word.Position)
		case flag == "env" && word.Expands:
			l.Add(InheritOption, word.Text, word.Position)
		default:
			l.Add(flag, word.Text, word.Position)
		}
	}
}
