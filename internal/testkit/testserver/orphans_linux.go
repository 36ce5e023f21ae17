package testserver

import (
	"bytes"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// DieWithTests ends cmd when the test binary dies without cleaning up.
func DieWithTests(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}

// beNobody makes a command that DieWithTests has seen run as the account nobody.
func beNobody(cmd *exec.Cmd) {
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
}

// seemNobody is beNobody in a user namespace, where root's files are nobody's.
func seemNobody(cmd *exec.Cmd) {
	ids := []syscall.SysProcIDMap{{ContainerID: nobody, HostID: 0, Size: 1}}
	cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
	cmd.SysProcAttr.UidMappings, cmd.SysProcAttr.GidMappings = ids, ids
}

// killChildren kills the children of a process and waits for their end. It leaves the
// parent frozen, so that it neither replaces them nor frees their ids for reuse.
func killChildren(parent *os.Process) {
	if parent.Signal(syscall.SIGSTOP) != nil {
		return
	}
	for state, _ := status(parent.Pid); !strings.Contains("TtZX", state); state, _ = status(parent.Pid) {
		time.Sleep(time.Millisecond)
	}
	for alive := true; alive; time.Sleep(time.Millisecond) {
		alive = false
		entries, _ := os.ReadDir("/proc")
		for _, entry := range entries {
			pid, err := strconv.Atoi(entry.Name())
			if err != nil {
				continue
			}
			if state, of := status(pid); of == parent.Pid && state != "Z" {
				alive = true
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
		}
	}
}

// status returns the state of a process, which is X if it is gone, and its parent.
func status(pid int) (state string, parent int) {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < 2 {
		return "X", 0
	}
	parent, _ = strconv.Atoi(fields[1])
	return fields[0], parent
}
