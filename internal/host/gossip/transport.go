package gossip

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/memberlist"
)

// packetBytes is well above the 1,400 that memberlist puts in a packet.
const packetBytes = 4096

// transport is a memberlist.Transport. The library's own allocates 64 KiB for every packet, and
// cannot end a join that is under way.
type transport struct {
	tcp        *net.TCPListener
	udp        *net.UDPConn
	advertised netip.AddrPort
	packets    chan *memberlist.Packet
	streams    chan net.Conn

	ctx     context.Context
	cancel  context.CancelFunc
	readers sync.WaitGroup
}

func listen(address, advertise string) (*transport, error) {
	bind, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	public := bind.IP
	if public == nil || public.IsUnspecified() {
		found, err := net.ResolveIPAddr("ip", advertise)
		if err != nil || found.IP == nil || found.IP.IsUnspecified() {
			return nil, errors.Join(fmt.Errorf("others cannot reach %q: name a host in http.advertise", advertise), err)
		}
		public = found.IP
	}
	t := &transport{packets: make(chan *memberlist.Packet), streams: make(chan net.Conn)}
	// A port that is free for TCP may be taken for UDP.
	for range 10 {
		if err = t.bind(bind); bind.Port != 0 || !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	ip, _ := netip.AddrFromSlice(public)
	t.advertised = netip.AddrPortFrom(ip.Unmap(), t.tcp.Addr().(*net.TCPAddr).AddrPort().Port())
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.readers.Go(t.readPackets)
	t.readers.Go(t.acceptStreams)
	return t, nil
}

func (t *transport) bind(address *net.TCPAddr) (err error) {
	if t.tcp, err = net.ListenTCP("tcp", address); err != nil {
		return err
	}
	if t.udp, err = net.ListenUDP("udp", &net.UDPAddr{IP: address.IP, Port: t.tcp.Addr().(*net.TCPAddr).Port}); err != nil {
		return errors.Join(err, t.tcp.Close())
	}
	return nil
}

func (t *transport) readPackets() {
	buffer := make([]byte, packetBytes)
	for t.ctx.Err() == nil {
		n, from, err := t.udp.ReadFromUDP(buffer)
		if err != nil || n == 0 {
			continue
		}
		select {
		case t.packets <- &memberlist.Packet{Buf: bytes.Clone(buffer[:n]), From: from, Timestamp: time.Now()}:
		case <-t.ctx.Done():
		}
	}
}

func (t *transport) acceptStreams() {
	for t.ctx.Err() == nil {
		conn, err := t.tcp.Accept()
		if err != nil {
			// The process may be out of files.
			pause(t.ctx, 100*time.Millisecond)
			continue
		}
		select {
		case t.streams <- conn:
		case <-t.ctx.Done():
			conn.Close()
		}
	}
}

func (t *transport) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return t.advertised.Addr().AsSlice(), int(t.advertised.Port()), nil
}

func (t *transport) WriteTo(b []byte, address string) (time.Time, error) {
	to, err := netip.ParseAddrPort(address)
	if err == nil {
		_, err = t.udp.WriteToUDPAddrPort(b, to)
	}
	return time.Now(), err
}

func (t *transport) DialTimeout(address string, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(t.ctx, timeout)
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	cancel()
	if err != nil {
		return nil, err
	}
	return dialled{conn, context.AfterFunc(t.ctx, func() { conn.Close() })}, nil
}

// dialled is a connection that a shutdown closes.
type dialled struct {
	net.Conn
	forget func() bool
}

func (d dialled) Close() error {
	d.forget()
	return d.Conn.Close()
}

func (t *transport) PacketCh() <-chan *memberlist.Packet { return t.packets }

func (t *transport) StreamCh() <-chan net.Conn { return t.streams }

func (t *transport) Shutdown() error {
	t.cancel()
	err := errors.Join(t.tcp.Close(), t.udp.Close())
	t.readers.Wait()
	return err
}
