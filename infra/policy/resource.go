package policy

import "strings"

// EventBridge is the service principal that delivers for a rule.
const EventBridge = "events.amazonaws.com"

// Senders are the only ones who may put messages on a queue.
type Senders struct {
	// Rules are the ARNs of EventBridge rules, and Principals those of roles and users.
	Rules, Principals []string
}

// QueuePolicy demands TLS, and keeps out every other sender, whatever its own policy says.
func QueuePolicy(queueARN string, senders Senders) Document {
	queue, everyone := Values{queueARN}, Principal{AWS: "*"}
	statements := []Statement{deny("RequireTls", sqs("*"), queue, is("Bool", "aws:SecureTransport", "false")).to(everyone)}
	var stranger []condition
	if len(senders.Rules) > 0 {
		statements = append(statements, allow("AdmitOurRules", sqs("SendMessage"), queue,
			is("ArnEquals", "aws:SourceArn", senders.Rules...)).to(Principal{Service: EventBridge}))
		stranger = append(stranger, is("ArnNotEquals", "aws:SourceArn", senders.Rules...))
	}
	if len(senders.Principals) > 0 {
		stranger = append(stranger, is("ArnNotLike", "aws:PrincipalArn", senders.Principals...))
	}
	return document(append(statements, deny("RefuseOtherSenders", sqs("SendMessage"), queue, stranger...).to(everyone))...)
}

// PodIdentityTrust lets one service account of the scope's EKS cluster assume a role.
func (s Scope) PodIdentityTrust(namespace, serviceAccount string) Document {
	return document(allow("PodIdentity", Values{"sts:AssumeRole", "sts:TagSession"}, nil,
		is("StringEquals", "aws:RequestTag/eks-cluster-arn", s.ARN("eks", "cluster/"+s.Cluster)),
		is("StringEquals", "aws:RequestTag/kubernetes-namespace", namespace),
		is("StringEquals", "aws:RequestTag/kubernetes-service-account", serviceAccount),
	).to(Principal{Service: "pods.eks.amazonaws.com"}))
}

// WebIdentityTrust lets one service account assume a role with a token from the issuer (IRSA).
func (s Scope) WebIdentityTrust(issuerURL, namespace, serviceAccount string) Document {
	issuer := strings.TrimPrefix(issuerURL, "https://")
	return document(allow("ServiceAccountToken", Values{"sts:AssumeRoleWithWebIdentity"}, nil,
		is("StringEquals", issuer+":aud", "sts.amazonaws.com"),
		is("StringEquals", issuer+":sub", "system:serviceaccount:"+namespace+":"+serviceAccount),
	).to(Principal{Federated: s.arn("iam", "", s.Account, "oidc-provider/"+issuer)}))
}
