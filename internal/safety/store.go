package safety

import (
	"net"
	"net/netip"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/mapping"
)

// Store is what a component writes to or reads from, as far as its config tells.
type Store struct {
	User engine.Component
	// system is anySystem for a component that could reach anything.
	system string
	// Names are its topics, indexes, keys or paths.
	Names  checkpoint.Names
	isRead bool
	// server is the host and port of one that speaks HTTP, or empty if that is not known.
	server string
}

const anySystem = ""

// storeOf returns false for a component that has none, or only through its children.
func storeOf(c engine.Component) (Store, bool) {
	in := func(system, nameField string) (Store, bool) {
		prefix, varies := mapping.Prefix(text(c.Config[nameField]))
		names := checkpoint.Names{Prefix: prefix, IsExact: !varies && prefix != ""}
		return Store{User: c, system: system, Names: names, server: serverOf(text(c.Config["url"]))}, true
	}
	switch c.Kind + " " + c.Name {
	case "processor http", "output http_client", "output line_protocol":
		return in("http", "")
	case "output search_writer":
		return in("http", "index")
	case "output kafka_producer":
		return in("kafka", "topic")
	case "output redis_writer":
		return in("redis", "key")
	case "output stdout":
		return in("stdout", "")
	case "output file":
		return in("file", "path")
	case "output cache":
		return in("cache", "key")
	case "processor cache":
		s, _ := in("cache", "key")
		s.isRead = c.Config["operator"] == "get" || c.Config["operator"] == "exists"
		return s, true
	case "processor workflow": // the branches that it names are resources, which are not looked into
		if c.Config["branch_resources"] != nil || c.Config["order"] != nil {
			return in(anySystem, "")
		}
	case "processor command", "processor subprocess", "output inproc":
		return in(anySystem, "")
	}
	switch {
	case IsOurs(c) && c.Kind == engine.Output:
		return in(c.Name, "")
	case isKnown(c) || batchDependent[c.Name] != "":
		return Store{}, false
	}
	return in(anySystem, "")
}

func serverOf(address string) string {
	fixed, varies := mapping.Prefix(address)
	parsed, err := url.Parse(fixed)
	if err != nil || !strings.HasPrefix(parsed.Scheme, "http") || varies && parsed.Path == "" || strings.Contains(parsed.Host, ",") {
		return ""
	}
	host := strings.ToLower(parsed.Hostname())
	if ip, _ := netip.ParseAddr(host); ip.IsLoopback() || ip.IsUnspecified() {
		host = "localhost"
	}
	if port := parsed.Port(); port != "" && port != "80" && port != "443" {
		return net.JoinHostPort(host, port)
	}
	return host
}

// relation is how components stand to each other.
type relation bool

const (
	// inSequence, two servers are taken for two stores: a service that is called on the
	// way to a sink is usual, and single changes would undo an archive before each.
	inSequence relation = false
	// sideBySide, two addresses may well be one sink's.
	sideBySide relation = true
)

func (s Store) mayShareWith(other Store, related relation) bool {
	switch {
	case s.isRead && other.isRead, related == inSequence && s.server != "" && other.server != "" && s.server != other.server:
		return false
	case s.system != other.system:
		return s.system == anySystem && other.system != "stdout" || other.system == anySystem && s.system != "stdout"
	}
	if s.system == "file" {
		s.Names.Prefix, _ = filepath.Abs(s.Names.Prefix)
		other.Names.Prefix, _ = filepath.Abs(other.Names.Prefix)
	}
	return s.Names.Overlaps(other.Names)
}

// footprint is the traits and stores of some components together.
type footprint struct {
	traits Traits
	stores []Store
}

// sharing is two components that may use one store.
type sharing struct{ first, second engine.Component }

// combine also returns the first store that two of the parts may share, or nil.
func combine(related relation, parts ...footprint) (all footprint, shared *sharing) {
	for _, part := range parts {
		for _, earlier := range all.stores {
			for _, later := range part.stores {
				if shared == nil && earlier.mayShareWith(later, related) {
					shared = &sharing{earlier.User, later.User}
				}
			}
		}
		all.traits, all.stores = all.traits|part.traits, append(all.stores, part.stores...)
	}
	return all, shared
}
