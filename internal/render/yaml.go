package render

import (
	"bytes"
	"embed"
	"strings"
	"text/template"
	"time"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
)

//go:embed templates/*.tmpl
var templateFiles embed.FS

// A profile's text reaches YAML only through quote, since a JSON string is a YAML one too.
var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"quote": document.Quote, "size": size, "cpus": cpus, "image": imageOf, "name": nameOf, "network": networkOf, "ipc": ipcOf,
	"tmpfs": tmpfsMounts, "workingDir": workingDir, "comments": comments,
	// Both platforms fill variables in after a dollar sign, unless it is doubled.
	"literal": func(text string) string { return document.Quote(strings.ReplaceAll(text, "$", "$$")) },
	"seconds": func(wall spec.Duration) int64 { return int64(max(time.Duration(wall).Seconds(), 1)) },
}).ParseFS(templateFiles, "templates/*.tmpl"))

func compose(class *spec.Class, _ bool) ([]byte, error) { return execute("compose.tmpl", class) }
func kubernetes(class *spec.Class, _ bool) ([]byte, error) {
	return execute("kubernetes.tmpl", class)
}

func execute(name string, class *spec.Class) ([]byte, error) {
	var text bytes.Buffer
	err := templates.ExecuteTemplate(&text, name, class)
	return text.Bytes(), err
}
