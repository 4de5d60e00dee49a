package awssim

// HandToAutoMode makes an instance one that EKS Auto Mode manages. Listings then show it and
// its interface only to a caller that sets IncludeManagedResources.
func (s *Sim) HandToAutoMode(instanceID string) {
	s.mutate(func(s *Sim) {
		if i := s.instances.items[instanceID]; i != nil {
			i.operated = true
		}
	})
}
