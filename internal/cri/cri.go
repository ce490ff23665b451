// Package cri calls a container runtime's CRI on a Unix socket. It speaks gRPC by hand, since every
// service that is a copy of cke-node would carry the library.
package cri

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"google.golang.org/protobuf/encoding/protowire"
)

// grpcHeader is a flag for compression, and the message's length in four bytes.
const grpcHeader = 5

// ErrUnimplemented is the answer of a runtime that lacks a method, or all of CRI.
var ErrUnimplemented = errors.New("the runtime does not know the call")

// Call sends a protobuf message to a method such as "RuntimeService/Version", and returns the answer.
func Call(ctx context.Context, socket, method string, message []byte) ([]byte, error) {
	transport := &http.Transport{Protocols: new(http.Protocols), DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()

	framed := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://localhost/runtime.v1."+method, bytes.NewReader(framed))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, 4<<20)) // Trailers follow the body.
	outcome := func(key string) string { return response.Header.Get(key) + response.Trailer.Get(key) }
	reason, _ := url.PathUnescape(outcome("Grpc-Message")) // Without one, the status has to do.
	const ok, unimplemented = "0", "12"
	switch status := outcome("Grpc-Status"); {
	case status == unimplemented:
		return nil, ErrUnimplemented
	case err != nil:
		return nil, err
	case status != ok && reason != "":
		return nil, errors.New(reason)
	case status != ok || len(body) < grpcHeader:
		return nil, fmt.Errorf("the runtime answers %s with the status %q", method, status)
	}
	return body[grpcHeader:], nil
}

// Field encodes a string or a message as one field of a message.
func Field(field protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, field, protowire.BytesType), value)
}

// True encodes a boolean field that is set.
func True(field protowire.Number) []byte {
	return append(protowire.AppendTag(nil, field, protowire.VarintType), 1)
}

// Info returns one entry of the map that a verbose Status or ImageStatus answers with, or nil.
func Info(answer []byte, key string) []byte {
	const infoField, keyField, valueField = 2, 1, 2
	for _, entry := range fieldValues(answer, infoField) {
		if string(bytes.Join(fieldValues(entry, keyField), nil)) == key {
			return bytes.Join(fieldValues(entry, valueField), nil)
		}
	}
	return nil
}

// fieldValues returns the strings or messages that a protobuf message holds in one field.
func fieldValues(message []byte, field protowire.Number) (values [][]byte) {
	for len(message) > 0 {
		number, kind, length := protowire.ConsumeField(message)
		if length < 0 {
			break
		}
		if number == field && kind == protowire.BytesType {
			value, _ := protowire.ConsumeBytes(message[protowire.SizeTag(number):])
			values = append(values, value)
		}
		message = message[length:]
	}
	return values
}
