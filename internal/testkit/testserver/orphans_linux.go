package testserver

import (
	"os/exec"
	"syscall"
)

// DieWithTests ends cmd when the test binary dies without cleaning up.
func DieWithTests(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
