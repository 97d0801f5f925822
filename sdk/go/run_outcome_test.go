package agentkernel

import (
	"testing"

	"agentkernel.internal/agentkernel/protocol"
)

func TestUsageAddsUpWithExactMoneyAndNoCostOnceAPriceIsUnknown(t *testing.T) {
	first := protocol.Usage{OutputTokens: 2, ReasoningTokens: 1, Estimated: true, CostUsd: new(0.1)}
	second := protocol.Usage{OutputTokens: 3, ReasoningTokens: 2, CostUsd: new(0.2)}
	total := addUsage(addUsage(protocol.Usage{}, first), second)
	equal(t, total, protocol.Usage{OutputTokens: 5, ReasoningTokens: 3, Estimated: true, CostUsd: new(0.3)})
	equal(t, addUsage(addUsage(total, protocol.Usage{OutputTokens: 1}), second).CostUsd, nil)
}
