package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/config"
)

// initFleet runs tierctl init on the directory "fleet", which must exit with code and say want.
func initFleet(t *testing.T, code int, want, flags string) {
	t.Helper()
	var said strings.Builder
	if got := Main(append([]string{"init", "fleet"}, strings.Fields(flags)...), nil, &said, &said); got != code || !strings.Contains(said.String(), want) {
		t.Fatalf("%s: exit code %d, want %d and %q:\n%s", flags, got, code, want, said.String())
	}
}

func fleetFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("fleet/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestInitRemembersTheFleet(t *testing.T) {
	t.Chdir(t.TempDir())
	const first = "--coordinator head --port 9000 --zone az-a=a1 --nodes az-a=n1"
	initFleet(t, 0, "https://n1:9002", first)
	environment := fleetFile(t, "tierctl.env")
	initFleet(t, 0, "https://n2:9002", "--nodes az-a=n2")
	initFleet(t, 0, "https://n2:9002", first+" --nodes n3")
	initFleet(t, 1, "has the port 9000", "--port 7700")
	initFleet(t, 2, "n1 is below az-a", "--nodes n1")
	initFleet(t, 2, "is prod", "--name other")
	initFleet(t, 0, "https://n1:9002", "--remove-nodes n1 --nodes n1")
	initFleet(t, 2, "no node n9", "--remove-nodes n9")
	if fleetFile(t, "tierctl.env") != environment || !strings.Contains(fleetFile(t, "hosts/n2/node.properties"), "tier.parent = https://a1:9003\n") {
		t.Error("a later run wrote other URLs")
	}

	// The first release saved no description.
	if err := os.Remove("fleet/fleet.json"); err != nil {
		t.Fatal(err)
	}
	initFleet(t, 2, "whole description", "--nodes az-a=n4")
	initFleet(t, 1, "has the port 9000", "--coordinator head --nodes n4")
	initFleet(t, 0, "https://n4:9002", first+",n4")
	initFleet(t, 0, "Step 1 of 3", "--rotate tree.token")
}

func TestInitWritesUsersAndTeams(t *testing.T) {
	t.Chdir(t.TempDir())
	const properties = "hosts/head/coordinator-main.properties"
	initFleet(t, 0, "users/ann.token", "--coordinator head --nodes n1 --config-dir . --user ann,team=ml --user bo --team ml,share=3,max.cpu=200")
	bos := fleetFile(t, "users/bo.token")
	edited := strings.ReplaceAll(fleetFile(t, properties), "\n", "\r\n") + "history.max=77"
	if err := os.WriteFile("fleet/"+properties, []byte(edited), 0o600); err != nil {
		t.Fatal(err)
	}
	initFleet(t, 2, "--user or --team: teams.ml.share", "--team ml,share=lots")
	initFleet(t, 2, "auth.users.ann.rol", "--user ann,rol=read")
	initFleet(t, 2, "is not a name", "--user ../x")
	initFleet(t, 0, "no user is in the team etl", "--team etl,share=2")
	initFleet(t, 0, "", "--user Ann,max_priority=5 --user ops,role=admin --remove-user bo --team ml,max.cpu= --team etl,share=")
	initFleet(t, 0, "", "--user bo")
	if fleetFile(t, "users/bo.token") == bos {
		t.Error("a removed user's token came back")
	}
	if _, err := os.Stat("fleet/hosts/n1/user-ann.token"); err == nil {
		t.Error("a node has a user's token")
	}

	t.Chdir("fleet/hosts/head")
	settings, err := config.Load(config.Coordinator, config.Sources{File: "coordinator-main.properties"})
	if err != nil {
		t.Fatal(err)
	}
	got := settings.Effective()
	for _, want := range []string{"ann.team=ml", "ann.max_priority=5", "bo.max_priority=0", "ops.role=admin", "teams.ml.share=3", "history.max=77"} {
		if !strings.Contains(got, strings.Replace(want, "=", " = ", 1)+"\n") {
			t.Errorf("the coordinator lacks %s", want)
		}
	}
	if settings.Auth.Users["ops"].MaxPriority != nil || settings.Sharing.Teams["ml"].Max.MilliCPU != 0 {
		t.Errorf("an admin has a max_priority, or the quota stayed:\n%s", got)
	}
}
