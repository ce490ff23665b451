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

// Offsets in the IPv4 header.
const (
	sourceOffset      = 12
	destinationOffset = 16
)

func natChain() *nftables.Chain {
	return &nftables.Chain{
		Table:   &nftables.Table{Family: nftables.TableFamilyIPv4, Name: TableName},
		Name:    "postrouting",
		Type:    nftables.ChainTypeNAT,
		Hooknum: nftables.ChainHookPostrouting,
		// The first chain to translate a packet hides it from the others. kube-proxy
		// must come first, to clear a mark that the VXLAN packet would inherit.
		Priority: nftables.ChainPriorityRef(*nftables.ChainPriorityNATSource + 10),
	}
}

func natRules(pods netip.Prefix) [][]expr.Any {
	masquerade := []expr.Any{&expr.Masq{FullyRandom: true}}
	tunnel := make([]byte, unix.IFNAMSIZ)
	copy(tunnel, TunnelName)
	return [][]expr.Any{
		// Nothing outside knows the way back to a pod.
		slices.Concat(
			matchAddress(sourceOffset, expr.CmpOpEq, pods),
			matchAddress(destinationOffset, expr.CmpOpNeq, pods),
			matchAddress(destinationOffset, expr.CmpOpNeq, netip.MustParsePrefix("224.0.0.0/4")),
			masquerade),
		// A host picks its source address before a Service's address becomes a
		// pod's. The answer to that address would bypass the tunnel.
		slices.Concat(
			[]expr.Any{&expr.Meta{Key: expr.MetaKeyOIFNAME, Register: 1}, &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: tunnel}},
			matchAddress(sourceOffset, expr.CmpOpNeq, pods),
			masquerade),
	}
}

func matchAddress(offset uint32, op expr.CmpOp, prefix netip.Prefix) []expr.Any {
	return []expr.Any{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: 4},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 4, Mask: toIPNet(prefix).Mask, Xor: make([]byte, 4)},
		&expr.Cmp{Op: op, Register: 1, Data: prefix.Addr().AsSlice()},
	}
}

func syncMasquerade(pods netip.Prefix, log *slog.Logger) error {
	conn, chain, rules := new(nftables.Conn), natChain(), natRules(pods)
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

func removeMasquerade() error {
	conn := new(nftables.Conn)
	dropTable(conn, natChain().Table)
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
