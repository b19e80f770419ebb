package supervisor

import (
	"io/fs"
	"os"
	"path"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/support/filetree"
)

// takeLink hands a link back only if a program that follows it on the host stays in the folder, or comes to where the
// image has a program. A link that the user gave is the user's own, unless the task has changed where it leads.
func (c *collector) takeLink(link filetree.Entry) error {
	given := func(name string) filetree.Entry { return c.inputs[name].Entry }
	left := func(name string) filetree.Entry { return c.left[name] }
	isSafe := c.isSafeLink(link.Name, left)
	if link == given(link.Name) {
		if !isSafe && c.isSafeLink(link.Name, given) {
			c.skip(link.Name, "it is a link that now leads out of the folder")
		}
		return nil
	}
	if !isSafe {
		c.skip(link.Name, "it is a link that leads out of the folder, and to no program of the image")
		return nil
	} else if fits := c.takeBudget(link); !fits {
		return nil
	}
	err := c.send(link, nil)
	if err == nil {
		c.Links = append(c.Links, document.FileName(link.Name))
	}
	return err
}

// isSafeLink follows a link through a tree as the kernel would. The text alone does not tell: "a/.." leaves the folder
// if a is a link to ".".
func (c *collector) isSafeLink(name string, tree func(name string) filetree.Entry) bool {
	// The kernel follows no more links than this. A loop leads nowhere.
	const mostLinks, mostSteps = 40, 4096
	at, ahead, links := path.Dir(name), []string{path.Base(name)}, 0
	for steps := 0; len(ahead) > 0 && links <= mostLinks; steps++ {
		part := ahead[0]
		ahead = ahead[1:]
		next := path.Join(at, part)
		switch entry := tree(next); {
		case steps > mostSteps || len(next) > mostSteps:
			return false
		// What is missing or unwanted here may be a link on the host, so there is no telling what lies above it.
		case part == ".." && !tree(at).Type.IsDir():
			return false
		case entry.Type != fs.ModeSymlink:
			at = next
		case path.IsAbs(entry.Target):
			return len(ahead) == 0 && c.isImagesProgram(entry.Target)
		default:
			ahead, links = append(strings.Split(entry.Target, "/"), ahead...), links+1
		}
	}
	return true
}

// isImagesProgram reports whether an absolute path is an executable file of the image, as a venv's python is.
func (c *collector) isImagesProgram(target string) bool {
	if c.imageRoot == "" || target != path.Clean(target) {
		return false
	}
	resolved, err := securejoin.SecureJoin(c.imageRoot, target)
	if err != nil {
		return false
	}
	info, err := os.Lstat(resolved)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}
