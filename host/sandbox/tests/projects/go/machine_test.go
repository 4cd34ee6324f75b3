package machine

import (
	"net"
	"os"
	"os/user"
	"testing"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAccount(t *testing.T) {
	must(os.Stat(must(user.Current()).HomeDir))
	must(os.UserCacheDir())
	must(os.Executable())
}

func TestLocalhost(t *testing.T) {
	_, port, _ := net.SplitHostPort(must(net.Listen("tcp", "localhost:0")).Addr().String())
	must(net.Dial("tcp", "localhost:"+port))
}

func TestTimeZones(t *testing.T) {
	must(time.LoadLocation("Pacific/Auckland"))
}
