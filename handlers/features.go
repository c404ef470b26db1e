package handlers

// features lists the route files, one line each.
func features() []Mount {
	return []Mount{
		serviceRoutes,
		gslaveRoutes,
		inventoryRoutes,
		triggerRoutes,
		metricsRoute,
		runRoutes,
		catalogueRoutes,
		poolRoutes,
		slurmRoutes,
		lifecycleRoutes,
		saltRoutes,
	}
}
