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
	const mostSteps = 4096
	steps, following := 0, map[string]bool{}
	// follow returns where a path leads from a folder. isLast says that no more of another path comes after it.
	var follow func(at, target string, isLast bool) (end string, isSafe bool)
	follow = func(at, target string, isLast bool) (string, bool) {
		if path.IsAbs(target) {
			return "", isLast && c.isImagesProgram(target)
		}
		parts := strings.Split(target, "/")
		for i, part := range parts {
			next, isSafe := path.Join(at, part), true
			steps++
			// Nothing tells what lies above something that is missing, or above a loop.
			if steps > mostSteps || len(next) > mostSteps || part == ".." && !tree(at).Type.IsDir() {
				return "", false
			}
			if link := tree(next); link.Type == fs.ModeSymlink && !following[link.Name] {
				following[link.Name] = true
				next, isSafe = follow(at, link.Target, isLast && i == len(parts)-1)
				delete(following, link.Name)
			}
			if !isSafe {
				return "", false
			}
			at = next
		}
		return at, true
	}
	_, isSafe := follow(path.Dir(name), path.Base(name), true)
	return isSafe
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
