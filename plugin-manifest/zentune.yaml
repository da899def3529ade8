# `plugin-manifest/build` fills this in, and leaves out each platform whose archive it does not find.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: zentune
spec:
  version: v${VERSION}
  shortDescription: Make training jobs faster
  description: |
    Runs copies of a training job with other environment variables, flags or
    resources, confirms the fastest, and writes it into your YAML. It installs
    nothing in the cluster, and never changes the job itself.
  caveats: |
    For shell completion:
      kubectl zentune completion > ~/.krew/bin/kubectl_complete-zentune
      chmod +x ~/.krew/bin/kubectl_complete-zentune
  platforms:
  - selector:
      matchLabels: {os: linux, arch: amd64}
    uri: ${BASE_URL}zentune-v${VERSION}-linux-amd64.tar.gz
    sha256: ${SHA256}
    bin: kubectl-zentune
  - selector:
      matchLabels: {os: linux, arch: arm64}
    uri: ${BASE_URL}zentune-v${VERSION}-linux-arm64.tar.gz
    sha256: ${SHA256}
    bin: kubectl-zentune
  - selector:
      matchLabels: {os: darwin, arch: amd64}
    uri: ${BASE_URL}zentune-v${VERSION}-darwin-amd64.tar.gz
    sha256: ${SHA256}
    bin: kubectl-zentune
  - selector:
      matchLabels: {os: darwin, arch: arm64}
    uri: ${BASE_URL}zentune-v${VERSION}-darwin-arm64.tar.gz
    sha256: ${SHA256}
    bin: kubectl-zentune
