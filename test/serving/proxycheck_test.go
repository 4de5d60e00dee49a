package serving

import "testing"

func TestProxyProtocolDoesNotFailTheHTTPCheckThatItReplaces(t *testing.T) {
	w := serve(t, annotations{"healthcheck-protocol": "HTTP", "healthcheck-port": "10256"})
	w.change(annotations{"healthcheck-port": "traffic-port", "proxy-protocol": "*"})
	w.MustNeedNoException()
}
