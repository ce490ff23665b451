package agent

import (
	"context"
	"errors"
	"fmt"
	"os/user"
	"strconv"
)

// account finds a system account, and makes it if need be.
func (m *machine) account(ctx context.Context, name string) (owner, error) {
	if name == "" {
		return owner{}, nil
	}
	if found, err := lookUpAccount(name); err == nil {
		return found, nil
	}
	var found owner
	err := m.locked(ctx, sharedLock, exclusive, func() (err error) {
		_, sysusersErr := m.run(ctx, "systemd-sysusers", "--inline", "u "+name+" - Slipway")
		if found, err = lookUpAccount(name); err == nil {
			return nil
		}
		_, useraddErr := m.run(ctx, "useradd", "--system", "--user-group", "--no-create-home", "--home-dir", "/", "--shell", "/usr/sbin/nologin", name)
		if found, err = lookUpAccount(name); err != nil {
			return fmt.Errorf("make the account %s: %w", name, errors.Join(sysusersErr, useraddErr, err))
		}
		return nil
	})
	return found, err
}

func lookUpAccount(name string) (owner, error) {
	found, err := user.Lookup(name)
	if err != nil {
		return owner{}, err
	}
	uid, uidErr := strconv.Atoi(found.Uid)
	gid, gidErr := strconv.Atoi(found.Gid)
	return owner{uid, gid}, errors.Join(uidErr, gidErr)
}
