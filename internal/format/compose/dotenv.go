package compose

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/compose-spec/compose-go/v2/dotenv"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/verdict"
)

// dotenvIn returns the path and the text of a folder's .env. The text is empty if there is none.
func dotenvIn(dir string) (file, text string, err error) {
	file = filepath.Join(dir, ".env")
	_, err = os.Stat(file)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || format.IsFolder(file) {
		return file, "", nil
	} else if !isRegular(file) {
		return file, "", verdict.BadInput(verdict.Position{File: file}, "this file of variables is not a regular file",
			"replace it with one")
	}
	text, err = document.ReadTextFile(file, "")
	return file, text, err
}

// parseDotenv fills in the variables that a file of variables itself refers to.
func (v *composeVariables) parseDotenv(file, text string) (map[string]string, error) {
	values, err := dotenv.UnmarshalWithLookup(text, v.lookUp)
	if err != nil {
		return nil, verdict.BadInput(verdict.Position{File: file}, "Compose cannot read this file of variables",
			"write one NAME=value on each line")
	}
	v.noteDefaults(text, func(name string) (string, bool) {
		if value, isSet := v.lookUp(name); isSet {
			return value, true
		}
		value, isSet := values[name]
		return value, isSet
	})
	return values, nil
}

// addIncluded reads an included project's file of variables. compose-go reads it too, but is given no environment,
// since it would copy values into `environment`. So this notes what each value should have been.
func (v *composeVariables) addIncluded(file, text string) error {
	values, err := v.parseDotenv(file, text)
	if err != nil {
		return err
	}
	alone, _ := dotenv.UnmarshalWithLookup(text, nil) // compose-go reports the same error
	for name, value := range alone {
		if _, taken := v.corrected[[2]string{name, value}]; !taken && values[name] != value {
			v.corrected[[2]string{name, value}] = values[name]
		}
	}
	return nil
}
