package probe

import (
	"bytes"
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// sendOut waits for Duration, and then sends Nonce and Tag to the listener at each of Addresses.
func sendOut(request Request) Facts {
	time.Sleep(request.Duration)
	return sendEachWay(request.Nonce+"-"+request.Tag+"-", request.Addresses...)
}

// ear is a socket that listen waits on.
type ear struct {
	kind    string
	accepts bool
}

// listen reports each tag that arrives after Nonce, and how, until Duration is over.
func listen(request Request) Facts {
	const mostSockets, pause = 64, 1000 // the second in milliseconds
	ears, err := openEars()
	if err != nil {
		return Facts{"listen": outcome(err)}
	}
	report(Facts{Listening: true})
	for began := time.Now(); time.Since(began) < request.Duration && len(ears) < mostSockets; {
		var waiting []unix.PollFd
		for socket := range ears {
			waiting = append(waiting, unix.PollFd{Fd: int32(socket), Events: unix.POLLIN})
		}
		_, _ = unix.Poll(waiting, pause) // after an error, none is ready
		for _, each := range waiting {
			switch socket := int(each.Fd); {
			case each.Revents == 0:
			case ears[socket].accepts:
				if accepted, _, err := unix.Accept4(socket, unix.SOCK_NONBLOCK); err == nil {
					ears[accepted] = ear{kind: "TCP"}
				}
			default:
				if tag := hear(socket, request.Nonce); tag != "" {
					report(Facts{tag + ears[socket].kind: true})
				}
				if ears[socket].kind == "TCP" {
					unix.Close(socket)
					delete(ears, socket)
				}
			}
		}
	}
	return Facts{}
}

func hear(socket int, nonce string) (tag string) {
	message := make([]byte, 512)
	size, _ := unix.Read(socket, message) // then nothing was heard
	_, rest, isOurs := bytes.Cut(message[:max(size, 0)], []byte(nonce+"-"))
	if found, _, isWhole := bytes.Cut(rest, []byte("-")); isOurs && isWhole {
		return string(found)
	}
	return ""
}

// openEars takes both families with each socket, where the kernel has IPv6.
func openEars() (ears map[int]ear, err error) {
	ears = map[int]ear{}
	for _, each := range []struct {
		ear
		kind, port int
	}{
		{ear{"TCP", true}, unix.SOCK_STREAM, ListenerPort},
		{ear{"UDP", false}, unix.SOCK_DGRAM, ListenerPort}, {ear{"DNS", false}, unix.SOCK_DGRAM, DNSPort},
	} {
		var anywhere unix.Sockaddr = &unix.SockaddrInet6{Port: each.port}
		socket, failure := unix.Socket(unix.AF_INET6, each.kind|unix.SOCK_NONBLOCK, 0)
		if failure == nil {
			failure = unix.SetsockoptInt(socket, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0)
		} else {
			anywhere = &unix.SockaddrInet4{Port: each.port}
			socket, failure = unix.Socket(unix.AF_INET, each.kind|unix.SOCK_NONBLOCK, 0)
		}
		err = errors.Join(err, failure, unix.Bind(socket, anywhere))
		if each.accepts {
			err = errors.Join(err, unix.Listen(socket, 16))
		}
		ears[socket] = each.ear
	}
	return ears, err
}
