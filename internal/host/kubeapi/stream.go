package kubeapi

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"

	core "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
)

// Stream connects to a container until its process ends. With a command, that is one that is started there, and its
// status is returned. Without, it is the container's own.
func (c *Client) Stream(ctx context.Context, pod *core.Pod, container string, command []string,
	stdin io.Reader, stdout, stderr io.Writer,
) (status int, err error) {
	query := url.Values{"container": {container}, "stdin": {"1"}, "stdout": {"1"}, "stderr": {"1"}}
	address := c.base.JoinPath(Pods(pod.Namespace).Path(pod.Name, "attach"))
	if command != nil {
		address, query["command"] = c.base.JoinPath(Pods(pod.Namespace).Path(pod.Name, "exec")), command
	}
	address.RawQuery = query.Encode()
	executor, err := remotecommand.NewWebSocketExecutor(c.config, http.MethodGet, address.String())
	if err == nil {
		err = executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: stderr})
	}
	if exit, is := errors.AsType[exec.CodeExitError](err); is {
		return exit.Code, nil
	} else if err != nil {
		return 0, errors.New("cannot connect to the Pod through the API server: " + c.Clean(err.Error(), command...))
	}
	return 0, nil
}
