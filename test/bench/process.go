package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"nlbsync.dev/nlbsync/sandbox/proc"
	"nlbsync.dev/nlbsync/shared/topology"
	"nlbsync.dev/nlbsync/test/scale"
)

// profile is one function's binary and peak memory in MiB, and its median start time.
type profile struct {
	size, memory float64
	start        time.Duration
}

func (c *cluster) profile(ctx context.Context, function topology.Name) (p profile, err error) {
	binary := filepath.Join(c.BinDir(), "functions", string(function), "bootstrap")
	info, err := os.Stat(binary)
	if err != nil {
		return p, err
	}
	p.size = float64(info.Size()) / mebibyte
	var starts scale.Latencies
	for range 9 {
		took, err := c.startTime(ctx, binary)
		if err != nil {
			return p, err
		}
		starts = append(starts, took)
	}
	p.start = starts.Percentile(50)
	p.memory, err = c.instanceMemory(function)
	return p, err
}

// startTime runs from exec until the function asks Lambda's runtime API for its first event.
func (c *cluster) startTime(ctx context.Context, binary string) (time.Duration, error) {
	asked := make(chan time.Time, 1)
	api := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/invocation/next") {
			asked <- time.Now()
			<-r.Context().Done()
		}
	}))
	defer api.Close()
	began := time.Now()
	process, err := proc.Start(proc.Spec{
		Path: binary, Log: filepath.Join(c.Dir(), "logs", "start-time.log"),
		Env: append(c.Env(), "AWS_LAMBDA_RUNTIME_API="+api.Listener.Addr().String()),
	})
	if err != nil {
		return 0, err
	}
	defer process.Kill()
	select {
	case at := <-asked:
		return at.Sub(began), nil
	case <-process.Done():
		return 0, process.Failure()
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}

// instanceMemory is the highest peak among the function's instances that have run.
func (c *cluster) instanceMemory(function topology.Name) (highest float64, err error) {
	files, _ := filepath.Glob(filepath.Join(c.Dir(), "run", string(function)+"-*.pid"))
	if len(files) == 0 {
		return 0, fmt.Errorf("the %s function has not run", function)
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return 0, err
		}
		pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
		if err != nil {
			return 0, err
		}
		peak, err := peakMemory(pid)
		if err != nil {
			return 0, err
		}
		highest = max(highest, peak)
	}
	return highest, nil
}

// peakMemory is the process's highest resident set in MiB, pages of its binary included.
func peakMemory(pid int) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	if _, err := fmt.Sscan(line, &kibibytes); err != nil {
		return 0, fmt.Errorf("reading the peak memory of process %d: %w", pid, err)
	}
	return kibibytes / 1024, nil
}

func loadAverage() string {
	text, _ := os.ReadFile("/proc/loadavg")
	lastMinute, _, _ := strings.Cut(string(text), " ")
	return lastMinute
}
