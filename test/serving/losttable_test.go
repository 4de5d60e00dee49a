package serving

import (
	"net/netip"
	"testing"
	"time"

	"nlbsync.dev/nlbsync/test/harness"
)

func TestAReplacedBalancerFollowsTheRangesAfterALostTable(t *testing.T) {
	w := newWorld(t, options{Sweep: true})
	w.create(ip(annotations{"scheme": "internet-facing"}))
	old, hostname := w.nlb().ARN, w.Hostname(web)
	w.try(annotations{"name": "next", allowReplacement: "true", overlap: "1h"})
	w.awaitHandOver(hostname)
	w.Messages.EmptyTable()
	w.Run(5 * time.Minute)
	w.try(blocks(1))
	w.Run(5 * time.Minute)
	reaches := func(client netip.Addr) bool { return len(w.AWS.Paths(old, 80, "tcp", client)) > 0 }
	equal(w, "the old NLB admits the listed client", reaches(harness.Client), true)
	equal(w, "the old NLB admits a stranger", reaches(netip.MustParseAddr("203.0.113.9")), false)
}

func TestALostTableGivesNoConsentToWiden(t *testing.T) {
	w, arn := lendGroup(t, options{Sweep: true})
	asks := ip(withOwnGroup(0, arn, 1))
	asks[sourceRanges] = "10.0.0.0/8"
	w.create(asks)
	w.retagGroup(arn, nil)
	w.Messages.EmptyTable()
	w.try(annotations{sourceRanges: ""})
	w.Run(5 * time.Minute)
	w.MustSay(web, "ConsentRequired", "no further clients")
	same(w, "rules", w.clientRules(), "tcp 80-80 from 10.0.0.0/8")
}
