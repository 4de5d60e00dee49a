package sandbox

import (
	"fmt"
	"net/http"
)

// serveAccountSettings answers Lambda's GetAccountSettings, which `nlbsync doctor` calls, with AWS's default quota.
func serveAccountSettings(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprint(w, `{"AccountLimit": {"ConcurrentExecutions": 1000, "UnreservedConcurrentExecutions": 1000}}`)
}
