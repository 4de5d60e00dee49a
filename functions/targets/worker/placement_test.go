package worker

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

func TestThePrimaryInterfaceIsTheFirstDeviceOfTheFirstCard(t *testing.T) {
	for name, test := range map[string]struct {
		at   *types.NetworkInterfaceAttachment
		want bool
	}{
		"first device":  {&types.NetworkInterfaceAttachment{DeviceIndex: new(int32(0))}, true},
		"second device": {&types.NetworkInterfaceAttachment{DeviceIndex: new(int32(1))}, false},
		"second card":   {&types.NetworkInterfaceAttachment{NetworkCardIndex: new(int32(1))}, false},
		"detached":      {nil, false},
	} {
		if got := isPrimaryInterface(types.NetworkInterface{Attachment: test.at}); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
