package podnet

import (
	"fmt"
	"log/slog"
	"net/netip"
	"reflect"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

func (f family) natChain() *nftables.Chain {
	return &nftables.Chain{
		Table:   &nftables.Table{Family: f.table, Name: TableName},
		Name:    "postrouting",
		Type:    nftables.ChainTypeNAT,
		Hooknum: nftables.ChainHookPostrouting,
		// The first chain to translate a packet hides it from the others. kube-proxy
		// must come first, to clear a mark that the VXLAN packet would inherit.
		Priority: nftables.ChainPriorityRef(*nftables.ChainPriorityNATSource + 10),
	}
}

func (f family) natRules(pods netip.Prefix) [][]expr.Any {
	masquerade := []expr.Any{&expr.Masq{FullyRandom: true}}
	tunnel := make([]byte, unix.IFNAMSIZ)
	copy(tunnel, f.tunnel)
	return [][]expr.Any{
		// Nothing outside knows the way back to a pod.
		slices.Concat(
			matchAddress(f.sourceOffset, expr.CmpOpEq, pods),
			matchAddress(f.destinationOffset, expr.CmpOpNeq, pods),
			matchAddress(f.destinationOffset, expr.CmpOpNeq, f.multicast),
			masquerade),
		// A host picks its source address before a Service's address becomes a
		// pod's. The answer to that address would bypass the tunnel.
		slices.Concat(
			[]expr.Any{&expr.Meta{Key: expr.MetaKeyOIFNAME, Register: 1}, &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: tunnel}},
			matchAddress(f.sourceOffset, expr.CmpOpNeq, pods),
			masquerade),
	}
}

func matchAddress(offset uint32, op expr.CmpOp, prefix netip.Prefix) []expr.Any {
	size := uint32(prefix.Addr().BitLen() / 8)
	return []expr.Any{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: size},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: size, Mask: toIPNet(prefix).Mask, Xor: make([]byte, size)},
		&expr.Cmp{Op: op, Register: 1, Data: prefix.Addr().AsSlice()},
	}
}

func syncMasquerade(pods netip.Prefix, log *slog.Logger) error {
	f := familyOf(pods.Addr())
	conn, chain, rules := new(nftables.Conn), f.natChain(), f.natRules(pods)
	// A failure to read, as when the table is missing, is mended by writing.
	if present, err := conn.GetRules(chain.Table, chain); err == nil &&
		slices.EqualFunc(present, rules, func(r *nftables.Rule, want []expr.Any) bool { return reflect.DeepEqual(r.Exprs, want) }) {
		return nil
	}
	dropTable(conn, chain.Table)
	conn.AddTable(chain.Table)
	conn.AddChain(chain)
	for _, rule := range rules {
		conn.AddRule(&nftables.Rule{Table: chain.Table, Chain: chain, Exprs: rule})
	}
	if err := conn.Flush(); err != nil {
		return fmt.Errorf("write the nftables table %s (does the kernel have nf_tables and nft_masq?): %w", TableName, err)
	}
	log.Info("wrote the nftables table", "name", TableName)
	return nil
}

func (f family) removeMasquerade() error {
	conn := new(nftables.Conn)
	// Looking first spares a kernel that lacks the family.
	tables, err := conn.ListTables()
	if err != nil {
		return fmt.Errorf("list the nftables tables: %w", err)
	}
	if !slices.ContainsFunc(tables, func(t *nftables.Table) bool { return t.Name == TableName && t.Family == f.table }) {
		return nil
	}
	dropTable(conn, f.natChain().Table)
	if err := conn.Flush(); err != nil {
		return fmt.Errorf("remove the nftables table %s: %w", TableName, err)
	}
	return nil
}

// dropTable adds the table first, since deleting a missing one fails the transaction.
func dropTable(conn *nftables.Conn, table *nftables.Table) {
	conn.AddTable(table)
	conn.DelTable(table)
}
