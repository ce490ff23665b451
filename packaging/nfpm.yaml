# dist.sh runs nfpm in a folder where usr/ is what stage.sh laid out.
name: slipway
version: ${VERSION}
arch: ${ARCH}
section: admin
maintainer: ${MAINTAINER}
license: Apache-2.0
description: |
  Builds and keeps highly available Kubernetes clusters
  Slipway turns machines that offer only sshd and systemd into a Kubernetes
  cluster, and keeps it so. This package is for the control host. It has the
  command ckecli, the daemon cke, and the agent that they send to the nodes.
contents:
  - {src: usr/bin/, dst: /usr/bin, type: tree}
  - {src: usr/lib/slipway/, dst: /usr/lib/slipway, type: tree}
  - {src: usr/lib/systemd/system/*, dst: /usr/lib/systemd/system/}
  - {src: usr/share/slipway/, dst: /usr/share/slipway, type: tree}
  - {src: usr/share/doc/slipway/, dst: /usr/share/doc/slipway, type: tree}
  - {src: usr/share/doc/slipway/LICENSE, dst: /usr/share/doc/slipway/copyright, packager: deb}
  - {src: usr/share/doc/slipway/LICENSE, dst: /usr/share/licenses/slipway/LICENSE, type: license, packager: rpm}
  - {dst: /usr/share/licenses/slipway, type: dir, packager: rpm}
  - {src: usr/share/man/man1/*, dst: /usr/share/man/man1/}
  - {src: usr/share/man/man8/*, dst: /usr/share/man/man8/}
  - {src: usr/share/bash-completion/completions/ckecli, dst: /usr/share/bash-completion/completions/ckecli}
  - {src: usr/share/fish/vendor_completions.d/ckecli.fish, dst: /usr/share/fish/vendor_completions.d/ckecli.fish}
  - {src: usr/share/zsh/site-functions/_ckecli, dst: /usr/share/zsh/vendor-completions/_ckecli, packager: deb}
  - {src: usr/share/zsh/site-functions/_ckecli, dst: /usr/share/zsh/site-functions/_ckecli, packager: rpm}
scripts:
  postinstall: post-install.sh
  preremove: pre-remove.sh
  postremove: post-remove.sh
overrides:
  deb:
    recommends: [ca-certificates, openssh-client]
  rpm:
    recommends: [ca-certificates, openssh-clients]
rpm:
  # Left out, it would be the name of the machine that built it.
  buildhost: localhost
