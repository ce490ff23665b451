package slipway

import (
	"regexp"
	"slices"
	"strings"
	"time"
)

var (
	bucketName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{1,61}[A-Za-z0-9]$`)
	regionName = regexp.MustCompile(`^[A-Za-z0-9._-]*$`)
)

func (v *validator) backup(b *Backup) {
	if b == nil {
		return
	}
	if _, err := b.After(time.Unix(0, 0)); err != nil {
		v.fail("backup.schedule", `must be like "30 2 * * *", "@daily" or "@every 6h": %v`, err)
	}
	v.atLeast("backup.keep", b.Keep, 1)
	switch {
	case (b.Folder == "") == (b.S3 == nil):
		v.fail("backup", "set either folder or s3")
	case b.S3 == nil:
		v.absolutePath("backup.folder", b.Folder)
	default:
		v.backupS3(*b.S3)
	}
}

func (v *validator) backupS3(s BackupS3) {
	u := v.serverURL("backup.s3.endpoint", s.Endpoint, "https://s3.example:9000")
	if u != nil && strings.Trim(u.Path, "/") != "" {
		v.fail("backup.s3.endpoint", "must have no path; use bucket and prefix")
	}
	if v.line("backup.s3.bucket", s.Bucket) && !bucketName.MatchString(s.Bucket) {
		v.fail("backup.s3.bucket", "%q must be the name alone: 3 to 63 letters, digits, '.', '_' and '-'", s.Bucket)
	}
	if prefix := strings.Trim(s.Prefix, "/"); prefix != "" && v.line("backup.s3.prefix", prefix) &&
		slices.ContainsFunc(strings.Split(prefix, "/"), func(part string) bool { return part == "" || part == "." || part == ".." }) {
		v.fail("backup.s3.prefix", `%q must have no "//", "." or ".." in its path`, s.Prefix)
	}
	if !regionName.MatchString(s.Region) {
		v.fail("backup.s3.region", "%q must be a name such as eu-west-1", s.Region)
	}
	if u != nil && u.Scheme == "http" && s.CA != "" {
		v.fail("backup.s3.ca", "has no use with plain HTTP; remove it, or use HTTPS")
	} else if s.CA != "" {
		v.certificates("backup.s3.ca", s.CA)
	}
	if s.Credential == "" {
		v.fail("backup.s3.credential", "is required; store the keys with `ckecli credential set NAME --username ACCESS_KEY_ID`, and write NAME here")
	}
	v.credential("backup.s3.credential", s.Credential)
}
