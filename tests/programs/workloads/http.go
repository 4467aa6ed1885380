//go:build !nohttp

package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
)

func init() {
	workloads["http1"] = workload{http1, 40}
	workloads["http4"] = workload{http4, 12}
}

func greet(response http.ResponseWriter, request *http.Request) {
	fmt.Fprintln(response, "hello,", request.URL.Path)
}

func fetch(client *http.Client, url string) int {
	response, err := client.Get(url)
	check(err)
	defer response.Body.Close()
	size, err := io.Copy(io.Discard, response.Body)
	check(err)
	return int(size)
}

// serveClients gives each client a connection of its own to a server in this process.
func serveClients(clients, requests int) int {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	check(err)
	server := http.Server{Handler: http.HandlerFunc(greet)}
	go server.Serve(listener)
	defer server.Close()
	return together(clients, func(int) (bytes int) {
		client := &http.Client{Transport: new(http.Transport)}
		for i := 0; i < requests; i++ {
			bytes += fetch(client, fmt.Sprintf("http://%s/%d", listener.Addr(), i))
		}
		return bytes
	})
}

func http1(requests int) int {
	return serveClients(1, requests)
}

func http4(requests int) int {
	return serveClients(4, requests)
}
