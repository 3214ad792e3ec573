// Package version says which build of Opscast is running.
package version

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// String returns the module's version as Go recorded it, which is a tag, a
// commit or "(devel)", and then the compiler and the system.
func String() string {
	module := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		module = info.Main.Version
	}
	return fmt.Sprintf("%s %s %s/%s", module, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
