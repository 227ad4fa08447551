apiVersion: v1
kind: Service
metadata: {name: plain}
spec:
  selector: {app: a}
  clusterIP: ""
  sessionAffinityConfig: {clientIP: {timeoutSeconds: 5}}
  ports: [{name: a, port: 80}, {name: b, port: 81, targetPort: ""}, {name: c, port: 82, targetPort: http}]
---
apiVersion: v1
kind: Service
metadata: {name: headless}
spec: {clusterIP: None, selector: {app: a}}
---
apiVersion: v1
kind: Service
metadata: {name: headless-without-selector}
spec: {clusterIP: None}
---
apiVersion: v1
kind: Service
metadata: {name: node-port}
spec:
  type: NodePort
  sessionAffinity: ClientIP
  ports: [{name: tcp, port: 53}, {name: udp, port: 53, protocol: UDP}]
---
apiVersion: v1
kind: Service
metadata: {name: balanced}
spec: {type: LoadBalancer, externalTrafficPolicy: Local, ipFamilyPolicy: PreferDualStack, ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: external-address}
spec: {externalIPs: [192.0.2.1], ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: external-name}
spec: {type: ExternalName, externalName: db.example, ports: [{port: 80}]}
---
apiVersion: v1
kind: Endpoints
metadata: {name: addresses}
subsets:
- addresses: [{ip: 192.0.2.9}, {ip: 192.0.2.1}]
  ports: [{name: b, port: 81}, {name: a, port: 80}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: slice}
addressType: IPv4
ports: [{port: 80}]
endpoints: [{addresses: [192.0.2.1]}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: open}
spec:
  ingress: [{}]
  egress: [{ports: [{port: 53}], to: [{namespaceSelector: {}}]}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: closed}
spec: {podSelector: {}, egress: []}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: routes}
spec:
  tls: [{hosts: [app.example]}]
  rules:
  - host: app.example
    http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: specimen}
spec: {controller: example.test/ingress, parameters: {kind: Settings, name: a}}
