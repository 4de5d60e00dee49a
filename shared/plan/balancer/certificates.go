package balancer

import (
	"nlbsync.dev/nlbsync/shared/names"
	"nlbsync.dev/nlbsync/shared/spec"
)

// prepareDefault reports whether a listener's default certificate may be replaced. The old one
// must first be listed if it stays, and marked if it is listed and goes, whoever listed it.
func (p *planner) prepareDefault(s Subject, successor string, settings map[string]string) bool {
	old := KeyCertificate + s.defaultCertificate
	switch {
	case s.defaultCertificate == "" || successor == "" || successor == s.defaultCertificate:
		return true
	case settings[old] == Attached:
		both := copyOf(settings)
		both[KeyCertificate+successor] = Attached
		return p.configure(s, both, nil)
	}
	marker := names.ReadMarker(names.TagSettings, s.Tags)
	switch {
	case marker.Has(old):
		return true
	case s.Settings == nil:
		p.read(ReadSettings{Subject: s, Classes: []SettingClass{Certificates}})
	case s.Settings[old] == Attached:
		p.write(Mark{Subject: s, Marker: marker.Union(names.MarkerOf(map[string]string{old: Attached}))})
	default:
		return true
	}
	return false
}

// listenerSettings are a listener's attributes and its certificate list.
func listenerSettings(want spec.Listener) map[string]string {
	settings := copyOf(want.Attributes)
	for i, arn := range want.Certificates {
		if i > 0 || want.ListsDefault {
			settings[KeyCertificate+arn] = Attached
		}
	}
	return settings
}

// spareDefault drops the unlisting of the default certificate, if AWS has refused that. It is wanted
// either way, and prepareDefault finds it when it is replaced.
func (p *planner) spareDefault(s Subject, changes map[string]string) {
	key := KeyCertificate + s.defaultCertificate
	refusal, _ := p.refusal(Configure{Subject: s, Values: map[string]string{key: Detached}})
	if changes[key] == Detached && refusal.Code == "OperationNotPermitted" {
		delete(changes, key)
	}
}
