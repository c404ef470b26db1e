package config

import "net/netip"

// Proxy names the reverse proxies whose word on a caller's address is believed.
type Proxy struct {
	// Trusted holds addresses and ranges.
	Trusted []string `yaml:"trusted"`
	// Header is where the proxy writes that address. Of several, the last counts.
	Header string `yaml:"header"`
}

func (p Proxy) problems() []string {
	var found complaints
	found.unless((p.Header == "") == (len(p.Trusted) == 0), "header: give both trusted and header, such as X-Real-IP, or neither")
	for _, trusted := range p.Trusted {
		_, notAddress := netip.ParseAddr(trusted)
		_, notRange := netip.ParsePrefix(trusted)
		found.unless(notAddress == nil || notRange == nil, "trusted: %q is neither an address nor a range such as 127.0.0.0/8", trusted)
	}
	return found
}
