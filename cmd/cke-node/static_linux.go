//go:build cgo && !race

// A plain `go install` has cgo on, and would link this program to the builder's C library. The pause image has no
// libraries, and a node may have others, so this file links it statically and has it look names up as without cgo.

//go:debug netdns=go

package main

/*
#cgo LDFLAGS: -static

#include <errno.h>
#include <grp.h>
#include <netdb.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>

#ifdef __GLIBC__
// glibc's own versions of these load the host's NSS modules even into a static program.

int getpwnam_r(const char *name, struct passwd *entry, char *buffer, size_t size, struct passwd **found) {
	*found = NULL;
	FILE *file = fopen("/etc/passwd", "re");
	if (file == NULL) return errno;
	int err;
	do err = fgetpwent_r(file, entry, buffer, size, found);
	while (err == 0 && strcmp(entry->pw_name, name) != 0);
	fclose(file);
	return err == ENOENT ? 0 : err;
}

// The standard library refers to the rest, and this program needs none of them.
int getpwuid_r(uid_t id, struct passwd *entry, char *buffer, size_t size, struct passwd **found) { *found = NULL; return ENOSYS; }
int getgrnam_r(const char *name, struct group *entry, char *buffer, size_t size, struct group **found) { *found = NULL; return ENOSYS; }
int getgrgid_r(gid_t id, struct group *entry, char *buffer, size_t size, struct group **found) { *found = NULL; return ENOSYS; }
int getgrouplist(const char *name, gid_t group, gid_t *groups, int *count) { return *count = 0; }
int getaddrinfo(const char *host, const char *service, const struct addrinfo *hints, struct addrinfo **found) { return EAI_FAIL; }
void freeaddrinfo(struct addrinfo *found) {}
#endif
*/
import "C"
