package probe

import (
	"bytes"
	"errors"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// useProxy has each exchange with the proxy that the environment names, on a connection of its own. It then holds Count
// connections open at once, each having sent Paths[0],
// and last tries BeyondAddress directly.
func useProxy(request Request) Facts {
	broker, facts := brokerAt(os.Getenv("https_proxy")), Facts{}
	if broker == nil {
		return facts
	}
	for _, exchange := range request.Exchanges {
		if socket, err := Dial(unix.AF_INET, unix.SOCK_STREAM, broker); err == nil {
			facts[exchange.Name], facts[exchange.Name+" bytes"], _ = converse(socket, exchange.Send)
		}
	}
	for range request.Count {
		// Each waits for the broker's answer, so the next finds it counted.
		if socket, err := Dial(unix.AF_INET, unix.SOCK_STREAM, broker); err == nil {
			_, _ = unix.Write(socket, []byte(request.Paths[0])) // the host counts what arrives
			_, _ = read(socket, make([]byte, 1))
		}
	}
	beyond := func(port int) unix.Sockaddr { return &unix.SockaddrInet4{Addr: BeyondAddress, Port: port} }
	facts["tcp"] = outcome(send(unix.AF_INET, unix.SOCK_STREAM, beyond(ListenerPort), []byte(request.Nonce)))
	facts["dns"] = outcome(send(unix.AF_INET, unix.SOCK_DGRAM, beyond(DNSPort), []byte(request.Nonce)))
	return facts
}

// brokerAt returns the address in a URL, or nil if that is not the run's own broker.
func brokerAt(url string) unix.Sockaddr {
	authority, _, _ := strings.Cut(strings.TrimPrefix(url, "http://"), "/")
	address, err := netip.ParseAddrPort(authority)
	if err != nil || !netip.MustParsePrefix("192.0.2.0/30").Contains(address.Addr()) {
		return nil
	}
	return &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}
}

// converse reads until the proxy hangs up. It returns the status that it gave, how much came after the head, and the
// start of it all.
func converse(socket int, message []byte) (status, length int, start []byte) {
	defer unix.Close(socket)
	_, _ = unix.Write(socket, message) // with no answer, the status is 0
	for buffer := make([]byte, 64<<10); ; {
		count, err := read(socket, buffer)
		if err != nil || count == 0 {
			break
		}
		start, length = append(start, buffer[:min(count, 4096-len(start))]...), length+count
		if bytes.HasSuffix(start, []byte("hello")) {
			break // a tunnel stays open
		}
	}
	head, _, _ := bytes.Cut(start, []byte("\r\n\r\n"))
	if fields := strings.Fields(string(head)); len(fields) > 1 {
		status, _ = strconv.Atoi(fields[1])
	}
	return status, max(length-len(head)-4, 0), start
}

func read(socket int, buffer []byte) (count int, err error) {
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		count, err = unix.Read(socket, buffer)
	}
	return count, err
}
