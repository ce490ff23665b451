package fleet

import "context"

// smallCopy is the size up to which a copy of the store is not worth a second connection.
const smallCopy = 1 << 20

// KeepStoreCopy puts a sealed copy of the store on a node. Afterwards the node's Report shows it.
func (f *Fleet) KeepStoreCopy(ctx context.Context, address string, sealed []byte) error {
	if len(sealed) <= smallCopy {
		return node{f, address}.call(func(a agent) error { return a.KeepStoreCopy(ctx, sealed) })
	}
	l, _, err := f.connected(address)
	if err != nil {
		return err
	}
	a, err := l.bulk.borrow(ctx, func() (agent, error) { return f.connect(ctx, l.dialer, l.target, nil) })
	if err == nil {
		defer l.bulk.giveBack()
		err = a.KeepStoreCopy(ctx, sealed)
	}
	if f.notice(err); err != nil {
		return err
	}
	_, err = f.Node(address).Probe(ctx)
	return err
}

// DropStoreCopy deletes a node's copy of the store.
func (f *Fleet) DropStoreCopy(ctx context.Context, address string) error {
	return node{f, address}.call(func(a agent) error { return a.DropStoreCopy(ctx) })
}
