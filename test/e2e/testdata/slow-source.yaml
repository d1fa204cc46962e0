# Serves /cgi-bin/file, and holds back its second half until /tmp/go exists. /tmp/asked says that it does.
apiVersion: v1
kind: Pod
metadata:
  name: source
spec:
  terminationGracePeriodSeconds: 1
  containers:
  - name: httpd
    image: sessionsandbox-template:plain
    command: [sh, -c]
    args:
    - |
      mkdir -p /www/cgi-bin
      cat >/www/cgi-bin/file <<'END'
      #!/bin/sh
      printf 'Content-Type: text/plain\r\n\r\n'
      seq 1 100000
      touch /tmp/asked
      until [ -e /tmp/go ]; do sleep 1; done
      seq 100001 200000
      END
      chmod +x /www/cgi-bin/file
      exec httpd -f -p 8080 -h /www
