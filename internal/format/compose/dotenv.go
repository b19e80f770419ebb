package compose

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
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
	if err := v.checkLimits(file, text); err != nil {
		return nil, err
	}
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

// nameInDotenv matches a definition, which starts a line or follows a quote, or else a reference.
var nameInDotenv = regexp.MustCompile(`(?m)(^|["'])[ \t]*(?:export\s+)?([\w.-]+)[ \t]*[=:]|\$\{?(\w+)`)

// checkLimits works out sizes and no values, since forty lines that each double the last would fill any memory.
func (v *composeVariables) checkLimits(file, text string) error {
	if err := document.CheckCodeSize(file, text, "a file of variables"); err != nil {
		return err
	} else if hasTooManyDefaults(text) {
		return tooManyDefaults(file)
	}
	// What follows a quote may be a definition, or be part of the last. So all the names of a line share its size.
	sizes, size, total, read := map[string]int{}, 0, 0, 0
	var defining []string
	for _, at := range nameInDotenv.FindAllStringSubmatchIndex(text, -1) {
		size, read = size+at[1]-read, at[1]
		if at[6] >= 0 {
			outside, _ := v.lookUp(text[at[6]:at[7]])
			added := max(len(outside), sizes[text[at[6]:at[7]]])
			size, total = size+added, total+added
		} else {
			for _, name := range defining {
				sizes[name] = max(sizes[name], size)
			}
			if startsLine := at[2] == at[3]; startsLine || len(defining) > 100 {
				defining, size = nil, 0
			}
			defining = append(defining, text[at[4]:at[5]])
		}
		if total > document.MaxBytes {
			return tooLargeFilledIn(file)
		}
	}
	return nil
}

func tooLargeFilledIn(file string) error {
	return verdict.BadInput(verdict.Position{File: file},
		fmt.Sprintf("with its variables filled in, the file is past the size limit of %d MiB", document.MaxBytes>>20),
		"use long values fewer times")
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
