package deploy

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tasktier/tasktier/internal/config"
)

const (
	usersDir = "users"
	// The coordinator's properties have the users and teams between these lines.
	sharingBegins = "# Users and teams. tierctl init rewrites this part, so change it with --user and --team.\n"
	sharingEnds   = "# End of users and teams.\n"
)

// Properties maps the ends of a user's or a team's keys, such as "role" or "max.cpu", to their values.
type Properties map[string]string

// UserToken returns the file that has a user's token.
func UserToken(name string) string { return filepath.Join(usersDir, name+".token") }

// userTokenCopy returns the name of that file's copy on the coordinator's hosts.
func userTokenCopy(name string) string { return "user-" + name + ".token" }

func (p *Plan) tokenFiles() []string {
	files := []string{coordinatorToken, treeToken}
	for _, name := range slices.Sorted(maps.Keys(p.Users)) {
		files = append(files, UserToken(name))
	}
	return files
}

// eachShared visits the coordinator's settings of users and teams, but for the tokens.
func (p *Plan) eachShared(user func(name string), set func(key, value string)) {
	each := func(prefix string, properties Properties) {
		for _, key := range slices.Sorted(maps.Keys(properties)) {
			set(prefix+"."+key, properties[key])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.Users)) {
		user(name)
		each("auth.users."+name, p.Users[name])
	}
	for _, name := range slices.Sorted(maps.Keys(p.Teams)) {
		each("teams."+name, p.Teams[name])
	}
}

// checkSharing has the users and teams read as the coordinator will read them.
func (p *Plan) checkSharing() (warnings []string, err error) {
	for name, user := range p.Users {
		if !userPattern.MatchString(name) {
			return nil, fmt.Errorf("--user: %q is not a name; use up to 63 of A-Za-z0-9._@-, starting with a letter or digit", name)
		}
		for key := range user {
			if strings.HasPrefix(strings.ToLower(key), "token") {
				return nil, fmt.Errorf("--user %s: init makes the token; to choose one, edit %s", name, UserToken(name))
			}
		}
	}
	sets := []string{"data.dir=data", "auth.token=" + rand.Text(), "tiers.main.urls=http://127.0.0.1:1"}
	set := func(key, value string) { sets = append(sets, key+"="+value) }
	p.eachShared(func(name string) { set("auth.users."+name+".token", rand.Text()) }, set)
	settings, err := config.Load(config.Coordinator, config.Sources{Sets: sets})
	if err != nil {
		return nil, fmt.Errorf("--user or --team: %s", strings.ReplaceAll(err.Error(), "--set: ", ""))
	}
	for _, warning := range settings.Warnings {
		warnings = append(warnings, strings.ReplaceAll(warning, "--set: ", ""))
	}
	return warnings, nil
}

// sharing returns the part of the coordinator's properties that has the users and teams, if there are any.
func (p *Plan) sharing() []byte {
	var lines strings.Builder
	set := func(key, value string) { lines.WriteString(config.Line(key, value)) }
	p.eachShared(func(name string) {
		set("auth.users."+name+".token_file", path.Join(p.ConfigDir, userTokenCopy(name)))
	}, set)
	if lines.Len() == 0 {
		return nil
	}
	return []byte("\n" + sharingBegins + lines.String() + sharingEnds)
}

// cutSharing returns what precedes and follows the part that init rewrites. An editor may have changed the line ends.
func cutSharing(properties []byte) (before, after []byte, err error) {
	before, rest, found := bytes.Cut(properties, []byte(strings.TrimSpace(sharingBegins)))
	if !found {
		return properties, nil, nil
	}
	if _, after, found = bytes.Cut(rest, []byte(strings.TrimSpace(sharingEnds))); !found {
		return nil, nil, fmt.Errorf("the line %q is missing; put it back after the last of them", strings.TrimSpace(sharingEnds))
	}
	_, after, _ = bytes.Cut(after, []byte("\n"))
	return bytes.TrimSuffix(bytes.TrimSuffix(before, []byte("\n")), []byte("\r")), after, nil
}

// dropFormerUsers removes the tokens of users that the last plan had and this one has not, so that a
// later user of the same name gets a new one.
func (w *writer) dropFormerUsers(last, plan *Plan) error {
	if last == nil {
		return nil
	}
	for name := range last.Users {
		if _, kept := plan.Users[name]; kept || !userPattern.MatchString(name) {
			continue
		}
		files := []string{UserToken(name), UserToken(name) + nextSuffix}
		for _, host := range plan.Coordinator {
			files = append(files, ofHost(host, userTokenCopy(name)))
		}
		if err := w.remove(files...); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) remove(files ...string) error {
	for _, file := range files {
		if err := os.RemoveAll(filepath.Join(w.dir, file)); err != nil {
			return err
		}
	}
	return nil
}
