package docker

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/host/witness"
)

// execLapses asks about each process that `docker exec` has running in a container. Its rights are in no spec that the
// host can read.
func (d *Daemon) execLapses(ctx context.Context, ids []string, ownUser string) (lapses []witness.Violation, err error) {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return d.Dialer()(ctx) }
	// The client's own call leaves the rights out.
	api := &http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
	for _, id := range ids {
		var process struct {
			Running       bool
			ProcessConfig struct {
				Privileged bool
				User       string
			}
		}
		if err := getJSON(ctx, api, "http://docker/exec/"+url.PathEscape(id)+"/json", &process); err != nil {
			return nil, err
		}
		rights := process.ProcessConfig
		if process.Running && rights.Privileged {
			lapses = append(lapses, witness.Violation{
				Rule:    control.Exec.Of(control.Capabilities),
				Message: "`docker exec --privileged` has a process running in it",
			})
		}
		if process.Running && rights.User != "" && rights.User != ownUser {
			lapses = append(lapses, witness.Violation{
				Rule:    control.Exec.Of(control.User),
				Message: "`docker exec` has a process running in it as another user, " + rights.User,
			})
		}
	}
	return lapses, nil
}

// getJSON decodes the answer to a GET. It leaves into as it is for something that has gone.
func getJSON(ctx context.Context, api *http.Client, address string, into any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	response, err := api.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		return json.NewDecoder(response.Body).Decode(into)
	case http.StatusNotFound, http.StatusConflict:
		return nil
	default:
		return fmt.Errorf("it answers %s", response.Status)
	}
}
