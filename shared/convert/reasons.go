package convert

import (
	"strings"
	"unicode"

	"nlbsync.dev/nlbsync/shared/names"
)

// Reasons that the forwarder itself gives, in conditions and Events.
const (
	ReasonNotServed     = "NotServed"
	ReasonTooLarge      = "TooLarge"
	ReasonPublishFailed = "PublishFailed"
	ReasonNoAnswer      = "NoAnswer"
	ReasonUpdateFailed  = "UpdateFailed"
)

// LeftToCloudProvider explains IsCloudProviders.
const LeftToCloudProvider = "With this aws-load-balancer-type and no class, cloud-provider-aws builds the Service's " +
	"load balancer, so nlbsync builds none. To get one from nlbsync, set that annotation to external, or create the " +
	"Service with the class " + names.Class + "."

const maxMessageBytes = 32 << 10

// Printable makes text safe for a terminal, and short enough for a condition.
func Printable(text string) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return ' '
		}
		return r
	}, text)
	return strings.ToValidUTF8(text[:min(len(text), maxMessageBytes)], "")
}
